/* Uses the affine bundle as C programs do. `scenarios NAME` runs one scenario, and exits with 0 if it holds. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/wait.h>
#endif

#include "affine.h"

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (condition) break;                                                                      \
        fprintf(stderr, "line %d: %s\nlast error: %s\n", __LINE__, #condition, affine_error());    \
        exit(1);                                                                                   \
    } while (0)

enum { ROWS = 1000 };
static float ones[ROWS * 3];
static int64_t indices[] = {2, 0};

typedef struct {
    aotc_tensor in[2], out[2];
} call;

static call new_call(int64_t rows) {
    return (call){.in = {{ones, (size_t)rows * 12, AOTC_FLOAT32, 2, {rows, 3}},
                         {indices, sizeof indices, AOTC_INT64, 1, {2}}}};
}

static affine_context *open_model(int threads) {
    affine_context *context;
    CHECK(affine_open(&(aotc_options){.threads = threads}, &context) == AOTC_OK);
    return context;
}

static aotc_status run(affine_context *context, call *c) { return affine_run(context, c->in, c->out); }

/* `times` is how often the model has been applied to the ones. */
static void check_y(const aotc_tensor *y, int64_t rows, int times) {
    CHECK(y->dtype == AOTC_FLOAT32 && y->rank == 2 && y->shape[0] == rows && y->shape[1] == 3);
    CHECK(y->nbytes == (size_t)rows * 12);
    for (int64_t i = 0; i < rows * 3; i++)
        CHECK(((float *)y->data)[i] == (1 << times) + ((1 << times) - 1) * 10 * (i % 3 + 1));
}

static void run_and_check(affine_context *context, int64_t rows) {
    float y[ROWS * 3], picked[2];
    call c = new_call(rows);
    c.out[0] = (aotc_tensor){y, sizeof y}, c.out[1] = (aotc_tensor){picked, sizeof picked};
    CHECK(run(context, &c) == AOTC_OK && c.out[0].data == y);
    check_y(&c.out[0], rows, 1);
    CHECK(picked[0] == 30 && picked[1] == 10);
}

static void info(void) {
    const aotc_model_info *model = affine_info();
    CHECK(!strcmp(model->name, "affine") && model->input_count == AFFINE_INPUT_COUNT && model->step_count == 2);
    const aotc_tensor_info *x = &model->inputs[AFFINE_INPUT_X];
    CHECK(!strcmp(x->name, "x") && x->dtype == AOTC_FLOAT32 && x->rank == 2);
    CHECK(x->shape[0] == -1 && !strcmp(x->dim_names[0], "batch") && x->shape[1] == 3 && !x->dim_names[1]);
    CHECK(!strcmp(model->outputs[AFFINE_OUTPUT_PICKED].name, "picked"));
    /* These hold for every version of aotc. */
    CHECK(sizeof(aotc_tensor) == 96 && sizeof(aotc_options) == 128 && sizeof(aotc_run_options) == 128);
    CHECK(sizeof(aotc_tensor_info) == 176 && sizeof(aotc_model_info) == 120 && sizeof(aotc_context_info) == 88);
}

static void outputs_feed_back(void) {
    affine_context *context = open_model(2);
    call c = new_call(ROWS);
    for (int times = 1; times <= 5; times++) {
        CHECK(run(context, &c) == AOTC_OK);
        check_y(&c.out[0], ROWS, times);
        if (times > 1) check_y(&c.in[0], ROWS, times - 1);
        c.in[0] = c.out[0];
        indices[0] = 3; /* a failure in between leaves that input whole */
        CHECK(run(context, &c) == AOTC_INVALID_INPUT);
        indices[0] = 2;
    }
    affine_close(context);
}

static void old_pointers_stay_known(void) {
    affine_context *context = open_model(1);
    call first = new_call(1);
    CHECK(run(context, &first) == AOTC_OK);
    for (int rows = 2; rows < ROWS; rows *= 2) {
        call next = new_call(rows);
        next.out[0] = first.out[1], next.out[1] = first.out[0];
        CHECK(run(context, &next) == AOTC_OK);
        check_y(&next.out[0], rows, 1);
    }
    affine_close(context);
}

static void expired_input(void) {
    affine_context *context = open_model(1);
    call first = new_call(4), second = new_call(4), third = new_call(4);
    CHECK(run(context, &first) == AOTC_OK && run(context, &second) == AOTC_OK);
    third.in[0] = first.out[0];
    CHECK(run(context, &third) == AOTC_INVALID_ARGUMENT && strstr(affine_error(), "expired"));
    affine_close(context);
}

static void short_outputs(void) {
    affine_context *context = open_model(1);
    float y[12] = {0}, picked[2] = {0};
    call c = new_call(4);
    c.out[0] = (aotc_tensor){y, 44}, c.out[1] = (aotc_tensor){picked, 4};
    CHECK(run(context, &c) == AOTC_SHORT_OUTPUT);
    CHECK(strstr(affine_error(), "output \"y\" needs 48 bytes for shape 4x3, but its buffer has 44"));
    CHECK(c.out[0].data == y && c.out[0].nbytes == 48 && c.out[0].shape[0] == 4 && c.out[1].nbytes == 8);
    CHECK(y[11] == 0 && picked[1] == 0);
    CHECK(run(context, &c) == AOTC_OK && c.out[0].data == y);
    check_y(&c.out[0], 4, 1);
    affine_close(context);
}

static void allocate(aotc_tensor *output, void *budget) {
    if ((*(int *)budget)-- > 0) output->data = malloc(output->nbytes);
}

static void callers_allocator(void) {
    affine_context *context = open_model(1);
    int budget = 2;
    aotc_run_options options = {.allocate = allocate, .user = &budget};
    call c = new_call(4), refused = new_call(4);
    CHECK(affine_run_with(context, c.in, c.out, &options) == AOTC_OK && budget == 0);
    CHECK(affine_run_with(context, refused.in, refused.out, &options) == AOTC_OUT_OF_MEMORY);
    affine_close(context);
    check_y(&c.out[0], 4, 1);
    free(c.out[0].data), free(c.out[1].data);
}

#define REFUSED(change, status, text)                                             \
    do {                                                                          \
        call c = new_call(4);                                                     \
        change;                                                                   \
        CHECK(run(context, &c) == status && strstr(affine_error(), text));        \
        run_and_check(context, 4);                                                \
    } while (0)

static void bad_calls(void) {
    affine_context *context = open_model(2), *none = context;
    static float buffer[64];
    aotc_tensor whole = {buffer, sizeof buffer}, tail = {buffer + 63, 8}, odd = {(char *)buffer + 1, 100};
    REFUSED(c.in[0].dtype = AOTC_INT32, AOTC_INVALID_INPUT, "has type int32, but the model takes float32");
    REFUSED(c.in[0].dtype = -7, AOTC_INVALID_INPUT, "has type unknown");
    REFUSED(c.in[0].rank = 9, AOTC_INVALID_INPUT, "has rank 9");
    REFUSED(c.in[0].rank = -1, AOTC_INVALID_INPUT, "has rank -1");
    REFUSED(c.in[0].shape[1] = 2, AOTC_INVALID_INPUT, "has shape 4x2, but the model takes batch x 3");
    REFUSED(c.in[0].shape[0] = -4, AOTC_INVALID_INPUT, "negative or too large");
    REFUSED(c.in[0].shape[0] = INT64_C(1) << 62, AOTC_INVALID_INPUT, "negative or too large");
    REFUSED(c.in[0].nbytes = 47, AOTC_INVALID_INPUT, "takes 48 bytes, but its nbytes is 47");
    REFUSED(c.in[0].data = NULL, AOTC_INVALID_ARGUMENT, "NULL data");
    REFUSED(c.in[0].data = odd.data, AOTC_INVALID_ARGUMENT, "not aligned to 4");
    REFUSED(c.in[1].memory = 1, AOTC_INVALID_ARGUMENT, "memory 1");
    REFUSED(c.out[0] = odd, AOTC_INVALID_ARGUMENT, "output \"y\" is not aligned to 4");
    REFUSED(c.out[0] = c.in[0], AOTC_INVALID_ARGUMENT, "output \"y\" overlaps input \"x\"");
    REFUSED((c.out[0] = whole, c.out[1] = tail), AOTC_INVALID_ARGUMENT, "overlaps output \"y\"");

    call c = new_call(4);
    CHECK(affine_run(NULL, c.in, c.out) == AOTC_INVALID_ARGUMENT);
    CHECK(affine_run(context, NULL, c.out) == AOTC_INVALID_ARGUMENT);
    CHECK(affine_run(context, c.in, NULL) == AOTC_INVALID_ARGUMENT);
    CHECK(affine_open(NULL, NULL) == AOTC_INVALID_ARGUMENT);
    CHECK(affine_open(&(aotc_options){.threads = -1}, &none) == AOTC_INVALID_ARGUMENT && !none);
    affine_close(NULL);
    affine_close(context);
}

static void float_mode(void) {
    affine_context *context = open_model(2);
    for (int i = 0; i < ROWS * 3; i++) ones[i] = 1e-9f; /* upward, 2e-9 + 10 would not be 10 */
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    call c = new_call(ROWS);
    CHECK(run(context, &c) == AOTC_OK && !fetestexcept(FE_ALL_EXCEPT));
    volatile float one = 1;
    CHECK(one + ones[0] > 1);
    for (int i = 0; i < ROWS; i++) CHECK(((float *)c.out[0].data)[3 * i] == 10);
    affine_close(context);
}

static void *run_many(void *shared) {
    affine_context *own = open_model(3);
    for (int i = 0; i < 100; i++) run_and_check(i % 2 ? own : shared, i * 37 % ROWS);
    CHECK(affine_run(NULL, NULL, NULL) && strstr(affine_error(), "context is NULL"));
    affine_close(own);
    return NULL;
}

static void many_threads(void) {
    affine_context *shared = open_model(2);
    pthread_t threads[8];
    for (int i = 0; i < 8; i++) CHECK(!pthread_create(&threads[i], NULL, run_many, shared));
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    CHECK(!*affine_error()); /* the failures were other threads' */
    affine_close(shared);
}

#ifdef __linux__

/* Counts the process's threads that are in a state, or in any. */
static int count_threads(char state) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], found = 0;
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", task->d_name);
        FILE *file = task->d_name[0] == '.' ? NULL : fopen(path, "r");
        if (!file) continue;
        count += fscanf(file, "%*d (%*[^)]) %c", &found) == 1 && (!state || found == state);
        fclose(file);
    }
    closedir(tasks);
    return count;
}

static void wait_for_threads(char state, int count) {
    for (int tries = 0; count_threads(state) != count; tries++) {
        CHECK(tries < 10000);
        usleep(2000);
    }
}

static void workers_sleep_and_leave(void) {
    affine_context *context = open_model(4);
    wait_for_threads('S', 3);
    for (int i = 0; i < 3; i++) {
        run_and_check(context, ROWS);
        wait_for_threads('S', 3);
    }
    affine_close(context);
    wait_for_threads(0, 1);
}

static void *run_forever(void *context) {
    for (;;) run_and_check(context, ROWS);
    return NULL;
}

static void forks(void) {
    affine_context *busy = open_model(2), *unused = open_model(2);
    run_and_check(busy, ROWS);
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, run_forever, busy));
    for (int i = 0, status; i < 20; i++) {
        if (fork() == 0) {
            run_and_check(busy, ROWS);
            CHECK(count_threads(0) == 2);
            affine_close(busy), affine_close(unused);
            _exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    _exit(0);
}

static void affinity(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(!sched_setaffinity(0, sizeof one, &one));
    affine_context *context = open_model(0);
    CHECK(affine_describe(context)->threads == 1 && affine_describe(context)->device == -1);
    affine_close(context);
}

#endif

#define SCENARIO(name) \
    if (!strcmp(arguments[1], #name)) return name(), 0

int main(int count, char **arguments) {
    CHECK(count == 2);
    for (int i = 0; i < ROWS * 3; i++) ones[i] = 1;
    SCENARIO(info);
    SCENARIO(outputs_feed_back);
    SCENARIO(old_pointers_stay_known);
    SCENARIO(expired_input);
    SCENARIO(short_outputs);
    SCENARIO(callers_allocator);
    SCENARIO(bad_calls);
    SCENARIO(float_mode);
    SCENARIO(many_threads);
#ifdef __linux__
    SCENARIO(workers_sleep_and_leave);
    SCENARIO(forks);
    SCENARIO(affinity);
#endif
    return 1;
}
