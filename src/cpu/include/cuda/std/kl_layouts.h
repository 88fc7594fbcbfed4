/* The extents of an mdspan, and the layouts that turn its indices into an offset. */
#pragma once
#pragma GCC system_header

#include "span"

namespace cuda::std {

template <class Index, class... Other>
constexpr bool __are_indices = (is_convertible_v<Other, Index> && ...);

template <class Index, size_t Count> struct __indices { Index items[Count]; };
template <class Index> struct __indices<Index, 0> {};

template <class Index, size_t... Extent> class extents {
    static constexpr size_t __dynamic_before(size_t dimension) {
        size_t count = 0, at = 0;
        ((count += at++ < dimension && Extent == dynamic_extent), ...);
        return count;
    }
    static constexpr size_t __rank = sizeof...(Extent);
    static constexpr size_t __dynamic = (size_t(Extent == dynamic_extent) + ... + 0);
    template <size_t Count, class... Other>
    using __if_sizes =
        enable_if_t<(Count == __rank || Count == __dynamic) && __are_indices<Index, Other...>, int>;

  public:
    typedef Index index_type;
    typedef make_unsigned_t<Index> size_type;
    typedef size_t rank_type;

    static constexpr size_t rank() noexcept {
        return __rank;
    }
    static constexpr size_t rank_dynamic() noexcept {
        return __dynamic;
    }
    static constexpr size_t static_extent(size_t dimension) noexcept {
        constexpr size_t all[] = {Extent..., 0};
        return all[dimension];
    }
    constexpr Index extent(size_t dimension) const noexcept {
        if constexpr (__dynamic != 0)
            if (static_extent(dimension) == dynamic_extent)
                return __sizes.items[__dynamic_before(dimension)];
        return Index(static_extent(dimension));
    }

    /* The sizes are those of all the dimensions, or of the dynamic ones alone. */
    constexpr extents() = default;
    template <class... Size, __if_sizes<sizeof...(Size), Size...> = 0>
    explicit constexpr extents(Size... sizes) noexcept
        : extents(array<Index, sizeof...(Size)>{Index(sizes)...}) {}
    template <class Size, size_t Count, __if_sizes<Count, Size> = 0>
    constexpr extents(const array<Size, Count> &sizes) noexcept
        : extents(span<const Size, Count>(sizes)) {}
    template <class Size, size_t Count, __if_sizes<Count, Size> = 0>
    constexpr extents(span<Size, Count> sizes) noexcept {
        if constexpr (__dynamic != 0)
            for (size_t i = 0, next = 0; i < __rank; i++)
                if (static_extent(i) == dynamic_extent) {
                    __sizes.items[next] = Index(sizes[Count == __rank ? i : next]);
                    next++;
                }
    }
    template <class Other, size_t... Given,
              enable_if_t<
                  ((Given == Extent || Given == dynamic_extent || Extent == dynamic_extent) && ...),
                  int> = 0>
    constexpr extents(const extents<Other, Given...> &other) noexcept : extents(other.__all()) {}

    constexpr array<Index, __rank> __all() const {
        array<Index, __rank> all = {};
        for (size_t i = 0; i < __rank; i++)
            all[i] = extent(i);
        return all;
    }
    /* The product of the extents from first up to, but without, last. */
    constexpr Index __product(size_t first, size_t last) const {
        Index product = 1;
        for (size_t i = first; i < last; i++)
            product *= extent(i);
        return product;
    }

    template <class Other, size_t... Given>
    constexpr bool operator==(const extents<Other, Given...> &other) const noexcept {
        bool same = other.rank() == __rank;
        for (size_t i = 0; same && i < __rank; i++)
            same = size_t(extent(i)) == size_t(other.extent(i));
        return same;
    }
    template <class Other, size_t... Given>
    constexpr bool operator!=(const extents<Other, Given...> &other) const noexcept {
        return !(*this == other);
    }

  private:
    [[no_unique_address]] __indices<Index, __dynamic> __sizes = {};
};

template <class> constexpr size_t __always_dynamic = dynamic_extent;
template <class... Size> explicit extents(Size...) -> extents<size_t, __always_dynamic<Size>...>;

template <class Index, size_t... Dimension>
extents<Index, (Dimension | dynamic_extent)...> __all_dynamic(index_sequence<Dimension...>);
template <class Index, size_t Rank>
using dextents = decltype(__all_dynamic<Index>(make_index_sequence<Rank>()));
template <size_t Rank, class Index = size_t> using dims = dextents<Index, Rank>;

/* What the three layouts have in common. Mapping derives from it, and has stride(). */
template <class Mapping, class Layout, class Extents> struct __mapping {
    typedef Extents extents_type;
    typedef typename Extents::index_type index_type;
    typedef typename Extents::size_type size_type;
    typedef size_t rank_type;
    typedef Layout layout_type;

    constexpr const Extents &extents() const noexcept {
        return __extents;
    }
    template <class... Index, enable_if_t<sizeof...(Index) == Extents::rank(), int> = 0>
    constexpr index_type operator()(Index... indices) const noexcept {
        index_type offset = 0;
        size_t dimension = 0;
        ((offset += index_type(indices) * __stride(dimension++)), ...);
        return offset;
    }
    constexpr index_type required_span_size() const noexcept {
        index_type size = 1;
        for (size_t i = 0; i < Extents::rank(); i++)
            size += (__extents.extent(i) - 1) * __stride(i);
        return __extents.__product(0, Extents::rank()) ? size : 0;
    }
    constexpr bool is_exhaustive() const noexcept {
        return required_span_size() == __extents.__product(0, Extents::rank());
    }
    static constexpr bool is_always_exhaustive() noexcept {
        return Layout::__is_packed;
    }

#define __KL_ALWAYS(name)                                                                          \
    static constexpr bool is_##name() noexcept {                                                   \
        return true;                                                                               \
    }
    __KL_ALWAYS(unique)
    __KL_ALWAYS(strided)
    __KL_ALWAYS(always_unique)
    __KL_ALWAYS(always_strided)

    template <class... Other>
    constexpr bool operator==(const __mapping<Other...> &other) const noexcept {
        bool same = __extents == other.__extents;
        for (size_t i = 0; same && i < Extents::rank(); i++)
            same = size_t(__stride(i)) == size_t(other.__stride(i));
        return same;
    }
    template <class... Other>
    constexpr bool operator!=(const __mapping<Other...> &other) const noexcept {
        return !(*this == other);
    }

    constexpr index_type __stride(size_t dimension) const {
        return static_cast<const Mapping *>(this)->stride(dimension);
    }

    [[no_unique_address]] Extents __extents;
};

struct layout_stride {
    static constexpr bool __is_packed = false;
    template <class Extents> class mapping;
};

/* A strided mapping converts only when asked to, since its strides may differ. */
#define __KL_PACKED_LAYOUT(name, first, last)                                                      \
    struct name {                                                                                  \
        static constexpr bool __is_packed = true;                                                  \
        template <class Extents> struct mapping : __mapping<mapping<Extents>, name, Extents> {     \
            constexpr mapping() = default;                                                         \
            constexpr mapping(const Extents &sizes) noexcept                                       \
                : __mapping<mapping, name, Extents>{sizes} {}                                      \
            template <class Other, class Layout = typename Other::layout_type,                     \
                      enable_if_t<is_same_v<Layout, name> ||                                       \
                                      (Layout::__is_packed && Extents::rank() <= 1),               \
                                  int> = 0>                                                        \
            constexpr mapping(const Other &other) noexcept : mapping(Extents(other.extents())) {}  \
            template <class Other,                                                                 \
                      enable_if_t<is_same_v<typename Other::layout_type, layout_stride>, int> = 0> \
            explicit constexpr mapping(const Other &other) noexcept                                \
                : mapping(Extents(other.extents())) {}                                             \
            static constexpr bool is_exhaustive() noexcept {                                       \
                return true;                                                                       \
            }                                                                                      \
            constexpr typename Extents::index_type stride(size_t dimension) const noexcept {       \
                return this->__extents.__product(first, last);                                     \
            }                                                                                      \
        };                                                                                         \
    }

__KL_PACKED_LAYOUT(layout_right, dimension + 1, Extents::rank());
__KL_PACKED_LAYOUT(layout_left, 0, dimension);

template <class Extents>
class layout_stride::mapping : public __mapping<mapping<Extents>, layout_stride, Extents> {
    typedef __mapping<mapping, layout_stride, Extents> __base;
    typedef array<typename Extents::index_type, Extents::rank()> __array;

  public:
    constexpr mapping() noexcept : mapping(layout_right::mapping<Extents>()) {}
    constexpr mapping(const Extents &sizes, const __array &strides) noexcept
        : __base{sizes}, __strides(strides) {}
    template <class Strides, enable_if_t<__extent_of<Strides> == Extents::rank(), int> = 0>
    constexpr mapping(const Extents &sizes, const Strides &strides) noexcept : __base{sizes} {
        for (size_t i = 0; i < Extents::rank(); i++)
            __strides[i] = strides[i];
    }
    template <class Other, enable_if_t<Other::is_always_strided(), int> = 0>
    constexpr mapping(const Other &other) noexcept : __base{Extents(other.extents())} {
        if constexpr (Extents::rank() != 0)
            for (size_t i = 0; i < Extents::rank(); i++)
                __strides[i] = other.stride(i);
    }

    constexpr typename Extents::index_type stride(size_t dimension) const noexcept {
        return __strides[dimension];
    }
    constexpr __array strides() const noexcept {
        return __strides;
    }

  private:
    __array __strides = {};
};

} // namespace cuda::std
