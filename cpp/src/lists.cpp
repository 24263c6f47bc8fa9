// Slices, repeats and reduces lists as Python does.
#include "popgen/lists.h"

#include <algorithm>

#include "popgen/primitives.h"
#include "popgen/text.h"

namespace popgen::rt {
namespace {

using Wide = __int128;

constexpr std::int64_t max_length = 1 << 24;

std::int64_t bounded(Wide count) {
  if (count > max_length) refuse("a list cannot have more than " + std::to_string(max_length) + " items");
  return static_cast<std::int64_t>(std::max<Wide>(count, 0));
}

Wide steps_between(Wide start, Wide stop, Wide step) {
  const Wide distance = step > 0 ? stop - start : start - stop;
  return distance > 0 ? (distance - 1) / (step > 0 ? step : -step) + 1 : 0;
}

}  // namespace

Stride stride(std::size_t length, std::optional<Int> start, std::optional<Int> stop, Int step) {
  if (step == 0) refuse("a step cannot be zero");
  const auto count = static_cast<std::int64_t>(length);
  const std::int64_t low = step > 0 ? 0 : -1, high = low + count;
  const auto clamped = [&](Int bound) { return std::clamp(bound.value() + (bound < 0 ? count : 0), low, high); };
  const std::int64_t first = start ? clamped(*start) : step > 0 ? low : high;
  const std::int64_t last = stop ? clamped(*stop) : step > 0 ? high : low;
  return {first, step.value(), static_cast<std::int64_t>(steps_between(first, last, step.value()))};
}

std::size_t repetitions(std::size_t length, Int count) {
  return bounded(Wide{count.value()} * length) ? count.value() : 0;
}

void require_length(std::size_t length, Int count) {
  if (count != length) refuse("expected a list of " + text(count) + ", not of " + std::to_string(length));
}

List<Int> int_range(Int start, Int stop, Int step) {
  if (step == 0) refuse("a step cannot be zero");
  List<Int> result(bounded(steps_between(start.value(), stop.value(), step.value())));
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = i ? result[i - 1] + step : start;
  return result;
}

// The code points of UTF-8 text.
List<std::string> characters(const std::string& text) {
  List<std::string> result;
  for (const char byte : text) {
    if (result.empty() || (byte & 0xC0) != 0x80) result.emplace_back();
    result.back() += byte;
  }
  return result;
}

List<Int> sorted(const List<Int>& items) {
  List<Int> result = items;
  std::sort(result.begin(), result.end());
  return result;
}

bool any(const List<bool>& items) { return contains(items, true); }

bool all(const List<bool>& items) { return !contains(items, false); }

}  // namespace popgen::rt
