/* classify IMAGE [LABELS]: prints the five likeliest ImageNet classes. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#define STB_IMAGE_IMPLEMENTATION
#include <stb_image.h>

#include <resnet50.h>

enum { SIDE = 224, CLASSES = 1000, SHOWN = 5 };

static float pixels[3][SIDE][SIDE], logits[CLASSES];
static char labels[CLASSES][256];

/* The model was trained on the middle 7/8 of an image, normalized by ImageNet's statistics. Each of its pixels
   is the mean of those that it covers. */
static void crop_and_scale(const unsigned char *image, int width, int height) {
    static const float mean[] = {0.485f, 0.456f, 0.406f}, deviation[] = {0.229f, 0.224f, 0.225f};
    double step = (width < height ? width : height) * 0.875 / SIDE;
    double left = (width - step * SIDE) / 2, top = (height - step * SIDE) / 2;
    for (int channel = 0; channel < 3; channel++) {
        for (int place = 0; place < SIDE * SIDE; place++) {
            int row = place / SIDE, column = place % SIDE, count = 0;
            float sum = 0;
            for (size_t y = (size_t)(top + row * step); y < top + (row + 1) * step; y++)
                for (size_t x = (size_t)(left + column * step); x < left + (column + 1) * step; x++, count++)
                    sum += image[(y * width + x) * 3 + channel];
            pixels[channel][row][column] = (sum / count / 255 - mean[channel]) / deviation[channel];
        }
    }
}

static aotc_status run_model(void) {
    aotc_tensor input = {pixels, sizeof pixels, AOTC_FLOAT32, 4, {1, 3, SIDE, SIDE}, 0};
    aotc_tensor output = {.data = logits, .nbytes = sizeof logits};
    resnet50_context *context;
    aotc_status status = resnet50_open(NULL, &context);
    if (status == AOTC_OK) status = resnet50_run(context, &input, &output);
    resnet50_close(context);
    return status;
}

static int read_labels(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    for (int i = 0; i < CLASSES && fgets(labels[i], sizeof labels[i], file); i++)
        labels[i][strcspn(labels[i], "\r\n")] = '\0';
    fclose(file);
    return 1;
}

static void print_likeliest(void) {
    double total = 0;
    for (int i = 0; i < CLASSES; i++) total += exp(logits[i]);
    for (int shown = 0; shown < SHOWN; shown++) {
        int best = 0;
        for (int i = 1; i < CLASSES; i++)
            if (logits[i] > logits[best]) best = i;
        printf("%5.1f%%  %3d  %s\n", 100 * exp(logits[best]) / total, best, labels[best]);
        logits[best] = -INFINITY;
    }
}

static int fail(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    return 1;
}

int main(int count, char **arguments) {
    if (count != 2 && count != 3) return fail("usage", "classify IMAGE [LABELS]");
    if (count == 3 && !read_labels(arguments[2])) return fail(arguments[2], "cannot be read");
    int width, height, channels;
    unsigned char *image = stbi_load(arguments[1], &width, &height, &channels, 3);
    if (!image) return fail(arguments[1], stbi_failure_reason());
    crop_and_scale(image, width, height);
    stbi_image_free(image);
    if (run_model() != AOTC_OK) return fail("error", resnet50_error());
    print_likeliest();
    return 0;
}
