// A `std::vector` whose constructors and destructor can be compiled once, and not in each file that uses them.
//
// Those of `std::vector` are inline, and made up most of the time that the generated code took to compile.
// `instances.h` names the lists that are compiled once.
#pragma once

#include <vector>

namespace popgen {

template <class T>
class List : public std::vector<T> {
 public:
  using std::vector<T>::vector;
  List();
  List(std::initializer_list<T> items);
  List(std::size_t count, const T& item);
  List(const std::vector<T>& items);
  List(const List& other);
  List(List&& other) noexcept;
  List& operator=(const List& other);
  List& operator=(List&& other) noexcept;
  ~List();

  void push_back(T item);
};

template <class T>
List<T>::List() {}

template <class T>
List<T>::List(std::initializer_list<T> items) : std::vector<T>(items) {}

template <class T>
List<T>::List(std::size_t count, const T& item) : std::vector<T>(count, item) {}

template <class T>
List<T>::List(const std::vector<T>& items) : std::vector<T>(items) {}

template <class T>
List<T>::List(const List& other) = default;

template <class T>
List<T>::List(List&& other) noexcept = default;

template <class T>
List<T>& List<T>::operator=(const List& other) = default;

template <class T>
List<T>& List<T>::operator=(List&& other) noexcept = default;

template <class T>
List<T>::~List() = default;

template <class T>
void List<T>::push_back(T item) {
  std::vector<T>::push_back(std::move(item));
}

template <class T>
bool operator==(const List<T>& a, const List<T>& b) {
  return static_cast<const std::vector<T>&>(a) == static_cast<const std::vector<T>&>(b);
}

}  // namespace popgen
