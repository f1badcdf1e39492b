// What all bundles share.
#ifndef AOTC_WRAPPER_HPP
#define AOTC_WRAPPER_HPP

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <type_traits>
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define AOTC_HAS_EXCEPTIONS
#include <stdexcept>
#endif

namespace aotc {

// ONNX's number for an element type, or 0 where C++ has no such type.
template <class T> constexpr std::int32_t dtype_of() {
    if constexpr (std::is_same_v<T, bool>) return AOTC_BOOL;
    else if constexpr (std::is_same_v<T, float>) return AOTC_FLOAT32;
    else if constexpr (std::is_same_v<T, double>) return AOTC_FLOAT64;
    else if constexpr (!std::is_integral_v<T>) return 0;
    else if constexpr (sizeof(T) == 1) return std::is_signed_v<T> ? AOTC_INT8 : AOTC_UINT8;
    else if constexpr (sizeof(T) == 2) return std::is_signed_v<T> ? AOTC_INT16 : AOTC_UINT16;
    else if constexpr (sizeof(T) == 4) return std::is_signed_v<T> ? AOTC_INT32 : AOTC_UINT32;
    else return std::is_signed_v<T> ? AOTC_INT64 : AOTC_UINT64;
}

// A tensor over `count` elements, which stay the caller's. `run` checks that they are enough for the shape.
template <class T>
aotc_tensor view(const T *data, std::size_t count, std::initializer_list<std::int64_t> shape,
                 std::int32_t dtype = dtype_of<T>()) noexcept {
    aotc_tensor tensor{};
    tensor.data = const_cast<T *>(data), tensor.nbytes = count * sizeof(T), tensor.dtype = dtype;
    tensor.rank = static_cast<std::int32_t>(shape.size());
    for (std::size_t axis = 0; axis < shape.size() && axis < AOTC_MAX_RANK; axis++)
        tensor.shape[axis] = shape.begin()[axis];
    return tensor;
}

// The same over a vector, an array or a span.
template <class Container>
aotc_tensor view(const Container &values, std::initializer_list<std::int64_t> shape) noexcept {
    return view(std::data(values), std::size(values), shape);
}

template <class T> struct span {
    const T *first, *last;
    const T *begin() const noexcept { return first; }
    const T *end() const noexcept { return last; }
    const T *data() const noexcept { return first; }
    std::size_t size() const noexcept { return static_cast<std::size_t>(last - first); }
    const T &operator[](std::size_t index) const noexcept { return first[index]; }
};

#ifdef AOTC_HAS_EXCEPTIONS
struct error : std::runtime_error {
    aotc_status status;
    error(aotc_status code, const char *message) : std::runtime_error(message), status(code) {}
};

// A tensor's elements, which must be of type T.
template <class T> span<T> elements(const aotc_tensor &tensor) {
    if (tensor.dtype != dtype_of<T>()) throw error(AOTC_INVALID_ARGUMENT, "the tensor has another element type");
    const T *first = static_cast<const T *>(tensor.data);
    return {first, first + tensor.nbytes / sizeof(T)};
}
#endif

// Owns a context. Each `try_` function returns a status; the others throw `aotc::error`, and exist only where
// exceptions do.
template <class Functions> class model {
  public:
    using inputs = std::array<aotc_tensor, Functions::input_count>;
    using outputs = std::array<aotc_tensor, Functions::output_count>;

    // Not open yet: for `try_open`.
    explicit model(std::nullptr_t) noexcept {}

    aotc_status try_open(const aotc_options &options = {}) noexcept {
        context *opened = nullptr;
        aotc_status status = Functions::open(&options, &opened);
        context_.reset(opened);
        return status;
    }
    aotc_status try_run(const inputs &in, outputs &out, const aotc_run_options &options = {}) noexcept {
        return Functions::run_with(get(), in.data(), out.data(), &options);
    }
    aotc_status try_prepare(const inputs &in, outputs &out, std::int64_t state_length = 0) noexcept {
        return Functions::prepare_at(get(), in.data(), out.data(), state_length);
    }
    void reset() noexcept { Functions::reset(get()); }

#ifdef AOTC_HAS_EXCEPTIONS
    explicit model(const aotc_options &options = {}) { check(try_open(options)); }

    // The outputs are in the context's memory, until the next run returns.
    outputs run(const inputs &in) {
        outputs out{};
        run(in, out);
        return out;
    }
    void run(const inputs &in, outputs &out, const aotc_run_options &options = {}) {
        check(try_run(in, out, options));
    }
    outputs prepare(const inputs &in, std::int64_t state_length = 0) {
        outputs out{};
        check(try_prepare(in, out, state_length));
        return out;
    }
#endif

    using context = typename Functions::context;
    context *get() const noexcept { return context_.get(); }
    const aotc_context_info *describe() const noexcept { return Functions::describe(get()); }
    static const aotc_model_info &info() noexcept { return *Functions::info(); }
    static const char *last_error() noexcept { return Functions::error(); }

  private:
#ifdef AOTC_HAS_EXCEPTIONS
    static void check(aotc_status status) {
        if (status != AOTC_OK) throw error(status, last_error());
    }
#endif

    struct closer {
        void operator()(context *open) const noexcept { Functions::close(open); }
    };
    std::unique_ptr<context, closer> context_;
};

} // namespace aotc

#endif
