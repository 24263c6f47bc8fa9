site_name: popgen
site_description: Export PyTorch models to ONNX, through code generated from specs.
site_dir: build/site
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      toc_depth: 3

nav:
  - Contents: README.md
  - Learn:
      - learn/first-model.md
      - learn/first-operator.md
      - learn/first-target.md
  - Do a task:
      - tasks/install.md
      - tasks/control-flow.md
      - tasks/fix-an-export.md
      - tasks/from-torch-onnx.md
      - tasks/onnx-operators.md
      - tasks/command-line.md
      - tasks/hub-models.md
      - tasks/libraries.md
      - tasks/serve.md
      - tasks/quantise.md
      - tasks/torchscript.md
      - tasks/train.md
      - tasks/autograd.md
      - tasks/build-a-graph.md
      - tasks/other-runtimes.md
      - tasks/stablehlo.md
      - tasks/custom-onnx-operators.md
      - tasks/cpp.md
      - tasks/pt2-in-cpp.md
      - tasks/generate-in-a-build.md
  - Look up:
      - reference/export.md
      - reference/python.md
      - reference/commands.md
      - reference/spec-language.md
      - reference/helpers.md
      - reference/operators.md
      - reference/ir.md
      - reference/targets.md
      - reference/rewrites.md
      - reference/graph.md
      - reference/numerics.md
      - reference/limits.md
      - reference/glossary.md
  - Understand:
      - understand/architecture.md
      - understand/tracer.md
      - understand/passes.md
      - understand/legalisation.md
      - understand/testing.md
      - understand/performance.md
