// The conversions that the spec language makes on its own, and C++ does not.
#pragma once

#include <tuple>

#include "popgen/value.h"

namespace popgen::rt {

template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;
template <class T>
inline constexpr bool is_list = false;
template <class T>
inline constexpr bool is_list<List<T>> = true;
template <class T>
inline constexpr bool is_tuple = false;
template <class... T>
inline constexpr bool is_tuple<std::tuple<T...>> = true;

template <class To, class From>
To as(const From& from) {
  if constexpr (std::same_as<To, From>) {
    return from;
  } else if constexpr (std::same_as<From, None>) {
    return To();
  } else if constexpr (is_optional<From>) {
    return from ? as<To>(*from) : To();
  } else if constexpr (is_optional<To>) {
    return as<typename To::value_type>(from);
  } else if constexpr (is_list<From>) {
    To result(from.size());
    for (std::size_t i = 0; i < from.size(); ++i) result[i] = as<typename To::value_type>(from[i]);
    return result;
  } else if constexpr (is_list<To>) {
    return std::apply([](const auto&... item) { return To{as<typename To::value_type>(item)...}; }, from);
  } else if constexpr (is_tuple<To>) {
    return [&]<std::size_t... i>(std::index_sequence<i...>) {
      return To(as<std::tuple_element_t<i, To>>(std::get<i>(from))...);
    }(std::make_index_sequence<std::tuple_size_v<To>>());
  } else if constexpr (std::same_as<From, Int>) {
    return static_cast<To>(from.value());
  } else {
    return To(from);
  }
}

}  // namespace popgen::rt
