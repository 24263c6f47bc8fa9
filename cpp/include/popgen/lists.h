// The list primitives of the spec language. Lists are values: no function changes one.
#pragma once

#include "popgen/error.h"
#include "popgen/value.h"

namespace popgen::rt {

// Where `index` points in a list of `length`, negative indices counting from the end. The prelude defines it.
Int position(Int index, Int length);

// The positions that a slice takes, as Python clamps them.
struct Stride {
  std::int64_t first, step, count;
};
Stride stride(std::size_t length, std::optional<Int> start, std::optional<Int> stop, Int step);

std::size_t repetitions(std::size_t length, Int count);
void require_length(std::size_t length, Int count);

template <class T>
Int len(const List<T>& items) {
  return items.size();
}

template <class T>
T at(const List<T>& items, Int index) {
  return items[position(index, items.size()).value()];
}

template <class T>
List<T> replaced(const List<T>& items, Int index, const std::type_identity_t<T>& item) {
  List<T> result = items;
  result[position(index, items.size()).value()] = item;
  return result;
}

template <class T>
List<T> sliced(const List<T>& items, std::optional<Int> start, std::optional<Int> stop, Int step) {
  const Stride taken = stride(items.size(), start, stop, step);
  List<T> result(taken.count);
  for (std::int64_t i = 0; i < taken.count; ++i) result[i] = items[taken.first + i * taken.step];
  return result;
}

template <class T>
List<T> concatenated(const List<T>& first, const List<T>& second) {
  List<T> result(first.size() + second.size());
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = i < first.size() ? first[i] : second[i - first.size()];
  return result;
}

template <class T>
List<T> repeated(const List<T>& items, Int count) {
  List<T> result(items.size() * repetitions(items.size(), count));
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = items[i % items.size()];
  return result;
}

template <class T>
Int count_of(const List<T>& items, const std::type_identity_t<T>& item) {
  std::size_t count = 0;
  for (const T& one : items) count += one == item;
  return count;
}

template <class T>
bool contains(const List<T>& items, const std::type_identity_t<T>& item) {
  return count_of(items, item) > 0;
}

template <class T>
Int index_of(const List<T>& items, const std::type_identity_t<T>& item) {
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (items[i] == item) return i;
  }
  refuse("the item is not in the list");
}

template <class T>
List<T> of_length(const List<T>& items, Int count) {
  require_length(items.size(), count);
  return items;
}

template <class T>
List<T> inserted(const List<T>& items, Int index, const std::type_identity_t<T>& item) {
  const std::size_t before = stride(items.size(), 0, index, 1).count;
  List<T> result(items.size() + 1, item);
  for (std::size_t i = 0; i < items.size(); ++i) result[i + (i >= before)] = items[i];
  return result;
}

template <class T>
List<T> reversed(const List<T>& items) {
  return sliced(items, std::nullopt, std::nullopt, -1);
}

template <class T>
T present(const std::optional<T>& value) {
  if (!value) refuse("a value is needed, but it is None");
  return *value;
}

}  // namespace popgen::rt
