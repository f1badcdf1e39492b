/* from_files INPUTS OUTPUTS: runs a bundle named `model`, and prints its target. */
#include "model.h"

#include "tensor_files.h"

int main(int count, char **arguments) {
    static aotc_tensor inputs[MOST_TENSORS], outputs[MOST_TENSORS];
    model_context *context;
    if (count != 3) return 2;
    read_tensors(arguments[1], inputs);
    if (model_open(&(aotc_options){.threads = 2}, &context) || model_run(context, inputs, outputs))
        return fputs(model_error(), stderr), 1;
    write_tensors(arguments[2], outputs, MODEL_OUTPUT_COUNT);
    puts(model_describe(context)->target);
    model_close(context);
}
