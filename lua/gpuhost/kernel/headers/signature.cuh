// Makes a compiler say what a kernel's parameters are. It comes before a user's source, and
// ../signature.lua reads the codes out of gh_signature's mangled name.
struct __half;
struct __nv_bfloat16;

namespace gh_kernel {

// clang-format off
// An index into signature.lua's list of types; 0 is any other.
template <class T, bool is_enum = __is_enum(T)> struct Type { static constexpr int code = 0; };
template <class T> struct Type<T, true> : Type<__underlying_type(T)> {};
#define GH_KERNEL_TYPE(T, index) template <> struct Type<T> { static constexpr int code = index; };
GH_KERNEL_TYPE(bool, 1) GH_KERNEL_TYPE(char, 2) GH_KERNEL_TYPE(signed char, 2) GH_KERNEL_TYPE(unsigned char, 3)
GH_KERNEL_TYPE(short, 4) GH_KERNEL_TYPE(unsigned short, 5) GH_KERNEL_TYPE(int, 6) GH_KERNEL_TYPE(unsigned, 7)
GH_KERNEL_TYPE(long, 8) GH_KERNEL_TYPE(long long, 8)
GH_KERNEL_TYPE(unsigned long, 9) GH_KERNEL_TYPE(unsigned long long, 9)
GH_KERNEL_TYPE(__half, 10) GH_KERNEL_TYPE(__nv_bfloat16, 11) GH_KERNEL_TYPE(float, 12) GH_KERNEL_TYPE(double, 13)
#undef GH_KERNEL_TYPE

// 1 for void and other incomplete types.
template <class T, class = decltype(sizeof 0)> struct Alignment { static constexpr int bytes = 1; };
template <class T> struct Alignment<T, decltype(sizeof(T *) + sizeof(T[1]))> { static constexpr int bytes = alignof(T); };

// The form is 0 for a value, 1 for a pointer and 2 for a pointer to const, whose alignment is its target's.
template <class T, unsigned long long size_bytes, int form> struct Described {
    static constexpr unsigned long long code = ((size_bytes * 4096 + Alignment<T>::bytes) * 16 + Type<T>::code) * 4 + form;
};
template <class T> struct Parameter : Described<T, sizeof(T), 0> {};
template <class T> struct Parameter<T *> : Described<T, 8, 1> {};
template <class T> struct Parameter<volatile T *> : Described<T, 8, 1> {};
template <class T> struct Parameter<const T *> : Described<T, 8, 2> {};
template <class T> struct Parameter<const volatile T *> : Described<T, 8, 2> {};
template <class T> struct Parameter<T *__restrict__> : Parameter<T *> {};

template <unsigned long long... codes> struct Codes {};
template <class... Types> Codes<Parameter<Types>::code...> describe(void (*)(Types...));
// clang-format on

} // namespace gh_kernel

template <class Codes>
__global__ void gh_signature()
{
}
