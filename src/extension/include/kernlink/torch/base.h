/* The standard headers and the namespaces that every stand-in for a header of torch's needs.
 * With KL_TORCH_FULL they are all that torch's own headers bring in. See wanted.h. */
// Stands for c10/util/Optional.h c10/util/string_view.h
#ifndef KL_TORCH_BASE_H
#define KL_TORCH_BASE_H

#include "macros.h"
#include "wanted.h"

#include <array>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

/* These put the overloads of abs and sqrt in the global namespace. Without them abs(-0.5) is 0. */
#include <math.h>
#include <stdlib.h>

#if KL_TORCH_SHOWS(cout) || KL_TORCH_SHOWS(cerr) || KL_TORCH_SHOWS(stringstream)
#include <iostream>
#include <sstream>
#endif

#ifdef KL_TORCH_FULL
#include <algorithm>
#include <atomic>
#include <bitset>
#include <chrono>
#include <cinttypes>
#include <complex>
#include <condition_variable>
#include <deque>
#include <fstream>
#include <functional>
#include <iomanip>
#include <iterator>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <queue>
#include <random>
#include <set>
#include <stack>
#include <thread>
#include <typeinfo>
#include <unistd.h>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#endif

namespace c10 {
using std::make_optional;
using std::nullopt;
using std::nullopt_t;
using std::optional;
using std::string_view;

namespace kernlink {
/* False, but only once a template is instantiated. */
template <class...> constexpr bool never = false;
template <bool condition> using only_if = std::enable_if_t<condition, int>;
} // namespace kernlink

namespace cuda {}
} // namespace c10

namespace at {
using namespace c10;
class Tensor;

namespace cuda {
using namespace c10::cuda;
}
} // namespace at

namespace torch {
using namespace at;
}

#endif
