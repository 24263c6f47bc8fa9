#include "archive.h"

#include <algorithm>

using popgen::DType;

namespace {

std::int64_t fixed(const Json& size) {
  if (size.contains("as_int")) return size.at("as_int");
  throw std::runtime_error("a size is dynamic, and this program takes only fixed ones; export without `dynamic_shapes`");
}

}  // namespace

DType dtype_of(int scalar_type) {
  // The numbers of `ScalarType` in `torch/_export/serde/schema.py`.
  static const std::map<int, DType> dtypes = {
      {1, DType::uint8},     {2, DType::int8},    {3, DType::int16},   {4, DType::int32},  {5, DType::int64},
      {6, DType::float16},   {7, DType::float32}, {8, DType::float64}, {12, DType::bool_}, {13, DType::bfloat16},
      {28, DType::uint16},   {34, DType::uint32}, {35, DType::uint64},
  };
  if (!dtypes.contains(scalar_type)) throw std::runtime_error("this program takes no complex or 8-bit float tensors");
  return dtypes.at(scalar_type);
}

Layout::Layout(const Json& meta) {
  constexpr int strided = 7;
  if (meta.at("layout") != strided) throw std::runtime_error("this program takes only dense tensors");
  dtype = dtype_of(meta.at("dtype"));
  offset = fixed(meta.at("storage_offset"));
  for (std::size_t axis = 0; axis < meta.at("sizes").size(); ++axis) {
    sizes.push_back(fixed(meta.at("sizes").at(axis)));
    strides.push_back(fixed(meta.at("strides").at(axis)));
    if (sizes.back() < 0 || strides.back() < 0 || offset < 0) throw std::runtime_error("a size or a stride is negative");
  }
}

bool Layout::is_dense() const {
  popgen::Int step = 1;  // It throws on overflow.
  for (std::size_t axis = sizes.size(); axis--; step = step * sizes[axis]) {
    if (sizes[axis] != 1 && strides[axis] != step.value()) return false;
  }
  return offset == 0;
}

Archive::Archive(const std::filesystem::path& path) : zip_(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
  const char* first = zip_ ? zip_get_name(zip_.get(), 0, 0) : nullptr;
  if (!first) throw std::runtime_error(path.string() + " is missing, or is no whole ZIP file");
  root_ = std::string(first).substr(0, std::string_view(first).find('/') + 1);
  if (read("archive_format") != "pt2") throw std::runtime_error(path.string() + " is no `.pt2` archive");
  if (read("byteorder") != "little") throw std::runtime_error("this program takes only little-endian archives");
  for (const std::string kind : {"weights", "constants"}) {
    const Json listed = json("data/" + kind + "/model_" + kind + "_config.json").at("config");
    for (const auto& [name, entry] : listed.items()) {
      stored_[name] = entry;
      stored_[name]["path_name"] = "data/" + kind + "/" + entry.at("path_name").get<std::string>();
    }
  }
}

std::string Archive::read(const std::string& name) const {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen(zip_.get(), (root_ + name).c_str(), 0),
                                                               zip_fclose);
  if (!file) throw std::runtime_error("the archive has no `" + name + "`; write it with `torch.export.save`");
  std::string data;
  char piece[1 << 16];
  // Reading to the end checks the CRC.
  while (const zip_int64_t count = zip_fread(file.get(), piece, sizeof piece)) {
    if (count < 0) throw std::runtime_error("`" + name + "` is damaged: " + zip_file_strerror(file.get()));
    data.append(piece, count);
  }
  return data;
}

std::string Archive::tensor(const std::string& name, popgen::Value wanted) const {
  const auto found = stored_.find(name);
  if (found == stored_.end() || found->second.at("use_pickle")) {
    throw std::runtime_error("the archive does not hold `" + name + "` as a plain tensor");
  }
  const Layout layout(found->second.at("tensor_meta"));
  if (layout.dtype != wanted.dtype() || layout.shape() != wanted.shape()) {
    throw std::runtime_error("the stored `" + name + "` has another dtype or shape than the graph's");
  }
  if (std::ranges::count(layout.sizes, 0)) return "";

  // Tensors can share their memory, and be transposed in it.
  std::string memory = read(found->second.at("path_name"));
  const std::size_t width = (popgen::bits(layout.dtype) + 7) / 8, rank = layout.sizes.size();
  popgen::Int last = layout.offset, count = 1;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    last = last + popgen::Int(layout.sizes[axis] - 1) * layout.strides[axis];
    count = count * layout.sizes[axis];
  }
  if (std::size_t(last.value()) >= memory.size() / width) throw std::runtime_error("`" + name + "` is cut short");
  if (layout.is_dense()) return std::move(memory.erase(count.value() * width));
  std::string elements;
  elements.reserve((count * std::int64_t(width)).value());
  for (std::int64_t index = 0; index < count.value(); ++index) {
    std::int64_t place = layout.offset, rest = index;
    for (std::size_t axis = rank; axis--; rest /= layout.sizes[axis]) {
      place += rest % layout.sizes[axis] * layout.strides[axis];
    }
    elements.append(memory, place * width, width);
  }
  return elements;
}
