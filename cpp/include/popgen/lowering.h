// The table from aten overload to handler, and the checked way to call one.
#pragma once

#include <span>

#include "popgen/builder.h"

namespace popgen {

// A row of a generated table.
struct Lowering {
  // As `aten::add.Tensor`, `aten::relu.default` or `inverse:aten::slice.Tensor`.
  std::string_view name;
  // As `self: tensor, dim: int[]?`: the schema's arguments, but those about placement.
  std::string_view parameters;
  Boxed (*handler)(Builder& ir, const List<Boxed>& arguments);
};

using Lowerings = std::span<const Lowering>;

// Rows by name. Later rows replace earlier ones.
class Table {
 public:
  // Starts with the built-in lowerings.
  Table();
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  ~Table();

  // The rows are not copied.
  void add(Lowerings rows);
  // Null where no spec covers the overload.
  const Lowering* find(std::string_view name) const;
  List<const Lowering*> rows() const;

  // Lowers one call, with every argument of the schema given. A number may stand for a tensor.
  // Returns what the schema does, and leaves in `ir.writes` the writes that the spec states.
  Boxed lower(Builder& ir, std::string_view name, List<Boxed> arguments) const;

 private:
  struct Entries;

  Entries* entries_;
};

// Generated: the rows of each built-in spec file.
List<Lowerings> builtin_lowerings();
// Generated from the specs of a user, and not part of this library.
List<Lowerings> custom_lowerings();

}  // namespace popgen
