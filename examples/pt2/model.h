// The graph of an archive, lowered call by call.
#pragma once

#include "archive.h"

class Model {
 public:
  // Throws one error that lists all the operators which have no spec.
  explicit Model(const std::filesystem::path& path);

  // The call that a node's `origin` stands for, with the model's line that made it.
  std::string place(int origin) const;
  std::string data(popgen::Value weight) const { return archive_.tensor(weight->name, weight); }

  popgen::Builder ir;

 private:
  void declare(const Json& input);
  void lower(const Json& call);
  popgen::Boxed argument(const Json& given) const;
  popgen::Value tensor(const std::string& name) const;
  void name_results(const Json& names, const popgen::Boxed& results);

  const popgen::Table table_;
  const Archive archive_;
  Json graph_;
  std::map<std::string, popgen::Boxed> values_;
};
