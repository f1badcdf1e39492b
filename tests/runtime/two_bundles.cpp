// Uses the bundles "affine" and "other" through their C++ headers, with exceptions or without.
#undef NDEBUG
#include <cassert>
#include <cstring>
#include <utility>
#include <vector>

#include "affine.hpp"
#include "other.hpp"

int main() {
    const std::vector<float> x{1, 2, 3};
    const std::int64_t index[]{2};
    const affine_model::inputs inputs{aotc::view(x, {1, 3}), aotc::view(index, {1})};
    const affine_model::inputs too_short{aotc::view(x, {2, 3}), inputs[1]};

    other_model other(nullptr);
    other_model::outputs outputs{};
    assert(other.try_run(inputs, outputs) == AOTC_INVALID_ARGUMENT);
    assert(other.try_open() == AOTC_OK && other.try_run(inputs, outputs) == AOTC_OK);
    assert(static_cast<const float *>(outputs[OTHER_OUTPUT_Y].data)[2] == 39);
    assert(!std::strcmp(other_model::info().name, "other") && !*affine_model::last_error());

#ifdef __cpp_exceptions
    affine_model first;
    affine_model moved = std::move(first);
    assert(moved.prepare(inputs)[AFFINE_OUTPUT_Y].nbytes == 12);
    assert(aotc::elements<float>(moved.run(inputs)[AFFINE_OUTPUT_Y])[2] == 36);
    try {
        moved.run(too_short);
        return 1;
    } catch (const aotc::error &error) {
        assert(error.status == AOTC_INVALID_INPUT && std::strstr(error.what(), "takes 24 bytes"));
    }
#else
    assert(other.try_run(too_short, outputs) == AOTC_INVALID_INPUT);
#endif
}
