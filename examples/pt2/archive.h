// The files and the stored tensors of a `.pt2` archive, which is a ZIP file with JSON in it.
#pragma once

#include <popgen/popgen.h>
#include <zip.h>

#include <filesystem>
#include <memory>
#include <nlohmann/json.hpp>

using Json = nlohmann::json;

// How a tensor lies in memory: the archive's `TensorMeta`.
struct Layout {
  explicit Layout(const Json& meta);

  popgen::Shape shape() const { return {sizes.begin(), sizes.end()}; }
  // Whether its elements are the first of its memory, in row-major order.
  bool is_dense() const;

  popgen::DType dtype;
  std::vector<std::int64_t> sizes, strides;
  std::int64_t offset;
};

popgen::DType dtype_of(int scalar_type);

class Archive {
 public:
  explicit Archive(const std::filesystem::path& path);

  Json json(const std::string& name) const { return Json::parse(read(name)); }
  // The elements of a parameter, a buffer or a constant, which must be like `wanted`, in row-major order.
  std::string tensor(const std::string& name, popgen::Value wanted) const;

 private:
  std::string read(const std::string& name) const;

  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_;
  // All files lie in one folder, of any name.
  std::string root_;
  std::map<std::string, Json> stored_;
};
