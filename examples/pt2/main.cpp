// Turns a `.pt2` archive of Core ATen operators into StableHLO, with neither Python nor libtorch.
#include <popgen/target_stablehlo.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>

#include "model.h"
#include "stablehlo.h"

namespace fs = std::filesystem;

void convert(const fs::path& from, const fs::path& to) {
  Model model(from);
  const auto place = [&](int origin) { return model.place(origin); };
  popgen::legalise(model.ir, popgen::target_stablehlo(), {.place = place});

  std::ofstream file(to, std::ios::binary);
  write_stablehlo(file, model.ir.program(), [&](popgen::Value weight) { return model.data(weight); }, place);
  file.close();
  if (!file) throw std::runtime_error("cannot write in the folder of the output");
}

int main(int count, char** arguments) {
  if (count != 3) {
    std::cerr << "usage: pt2_to_stablehlo MODEL.pt2 MODEL.mlir\n";
    return 2;
  }
  // An earlier output stays whole unless the new one is.
  const fs::path output = arguments[2], draft = output.string() + "." + std::to_string(std::random_device()());
  std::error_code ignored;
  try {
    if (fs::equivalent(arguments[1], output, ignored)) throw std::runtime_error("the output would replace the archive");
    convert(arguments[1], draft);
    fs::rename(draft, output);
    return 0;
  } catch (const nlohmann::json::exception& error) {
    std::cerr << "error: the archive is not as `torch.export.save` writes it: " << error.what() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
  }
  fs::remove(draft, ignored);
  return 1;
}
