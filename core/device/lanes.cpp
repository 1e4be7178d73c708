#include "device/lanes.h"

#include <cmath>
#include <cstring>

#include "device/floats.h"

namespace tpuready::device {
namespace {

using enum hlo::Type;

template <typename T>
constexpr bool kIsComplex = !std::is_arithmetic_v<T>;

template <typename T>
auto real_part(T value) {
  if constexpr (kIsComplex<T>) {
    return value.real();
  } else {
    return value;
  }
}

template <typename Lane>
Unsigned to_integer(Lane lane, const hlo::TypeInfo& type) {
  if constexpr (std::is_integral_v<Lane>) {
    return lane;
  } else {
    const double value = real_part(lane);
    const bool is_signed = type.family == hlo::Family::kSigned;
    const Unsigned largest = ~Unsigned{0} >> (64 - type.bits + (is_signed ? 1 : 0));
    if (std::isnan(value)) return 0;
    if (value >= static_cast<double>(largest)) return largest;
    if (!is_signed) return value <= 0 ? 0 : static_cast<Unsigned>(value);
    if (value <= -static_cast<double>(largest) - 1) return ~largest;
    return static_cast<Signed>(value);
  }
}

template <typename Lane, typename Element>
Lane widen(Element element) {
  if constexpr (kIsComplex<Lane> && kIsComplex<Element>) {
    return Lane(element);
  } else if constexpr (std::is_integral_v<Lane>) {
    return to_integer(element, info(kS64));
  } else {
    return Lane(real_part(element));
  }
}

template <typename Element, typename Lane, typename Decode = std::identity>
void load_as(const std::byte* data, std::span<Lane> lanes, Decode decode = {}) {
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    Element element;
    std::memcpy(&element, data + i * sizeof element, sizeof element);
    lanes[i] = widen<Lane>(decode(element));
  }
}

template <typename Element, typename Lane, typename Encode>
void store_as(std::byte* data, std::span<const Lane> lanes, Encode encode) {
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    const auto element = static_cast<Element>(encode(lanes[i]));
    std::memcpy(data + i * sizeof element, &element, sizeof element);
  }
}

}  // namespace

template <typename Lane>
void load(const Array& array, std::int64_t start, std::span<Lane> lanes) {
  if (array.count() == 1 && (start > 0 || lanes.size() > 1)) {
    load(array, 0, lanes.first(1));
    std::fill(lanes.begin() + 1, lanes.end(), lanes.front());
    return;
  }
  require(start + std::ssize(lanes) <= array.count(), "operands differ in size");
  const hlo::TypeInfo& type = info(array.type());
  const std::byte* data = array.data() + start * type.size;
  const auto decode = [&](std::uint32_t bits) { return decode_float(bits, type); };
  const int spare = 8 - type.bits;
  switch (type.type) {
    case kS2:
    case kS4:
      return load_as<std::uint8_t>(data, lanes, [&](std::uint8_t bits) {
        return static_cast<std::int8_t>(bits << spare) >> spare;
      });
    case kU2:
    case kU4:
      return load_as<std::uint8_t>(data, lanes, [&](int bits) { return bits & (0xff >> spare); });
    case kS8: return load_as<std::int8_t>(data, lanes);
    case kS16: return load_as<std::int16_t>(data, lanes);
    case kS32: return load_as<std::int32_t>(data, lanes);
    case kS64: return load_as<std::int64_t>(data, lanes);
    case kPred:
    case kU8: return load_as<std::uint8_t>(data, lanes);
    case kU16: return load_as<std::uint16_t>(data, lanes);
    case kU32: return load_as<std::uint32_t>(data, lanes);
    case kU64: return load_as<std::uint64_t>(data, lanes);
    case kF16:
    case kBF16: return load_as<std::uint16_t>(data, lanes, decode);
    case kF32: return load_as<float>(data, lanes);
    case kF64: return load_as<double>(data, lanes);
    case kC64: return load_as<std::complex<float>>(data, lanes);
    case kC128: return load_as<std::complex<double>>(data, lanes);
    default:
      require(type.family == hlo::Family::kFloat, "arithmetic on a type that has none");
      return load_as<std::uint8_t>(data, lanes, decode);
  }
}

template <typename Lane>
void store(Array& array, std::int64_t start, std::span<const Lane> lanes) {
  require(start + std::ssize(lanes) <= array.count(), "a result is larger than its shape");
  const hlo::TypeInfo& type = info(array.type());
  std::byte* data = array.data() + start * type.size;
  const auto integer = [&](Lane lane) { return to_integer(lane, type); };
  const auto real = [](Lane lane) { return real_part(lane); };
  const auto encode = [&](Lane lane) { return encode_float(real_part(lane), type); };
  switch (type.type) {
    case kPred: return store_as<bool>(data, lanes, [](Lane lane) { return lane != Lane{}; });
    case kS2:
    case kS4:
    case kU2:
    case kU4:
      return store_as<std::uint8_t>(
          data, lanes, [&](Lane lane) { return integer(lane) & ((1U << type.bits) - 1); });
    case kS8:
    case kU8: return store_as<std::uint8_t>(data, lanes, integer);
    case kS16:
    case kU16: return store_as<std::uint16_t>(data, lanes, integer);
    case kS32:
    case kU32: return store_as<std::uint32_t>(data, lanes, integer);
    case kS64:
    case kU64: return store_as<std::uint64_t>(data, lanes, integer);
    case kF16:
    case kBF16: return store_as<std::uint16_t>(data, lanes, encode);
    case kF32: return store_as<float>(data, lanes, real);
    case kF64: return store_as<double>(data, lanes, real);
    case kC64: return store_as<std::complex<float>>(data, lanes, widen<Complex, Lane>);
    case kC128: return store_as<Complex>(data, lanes, widen<Complex, Lane>);
    default:
      require(type.family == hlo::Family::kFloat, "arithmetic on a type that has none");
      return store_as<std::uint8_t>(data, lanes, encode);
  }
}

template void load(const Array&, std::int64_t, std::span<Signed>);
template void load(const Array&, std::int64_t, std::span<Unsigned>);
template void load(const Array&, std::int64_t, std::span<Real>);
template void load(const Array&, std::int64_t, std::span<Complex>);
template void store(Array&, std::int64_t, std::span<const Signed>);
template void store(Array&, std::int64_t, std::span<const Unsigned>);
template void store(Array&, std::int64_t, std::span<const Real>);
template void store(Array&, std::int64_t, std::span<const Complex>);

}  // namespace tpuready::device
