site_name: tilewise
site_description: Fast, accurate and reproducible CPU kernels for NumPy, PyTorch and C
site_dir: build/site
use_directory_urls: false
hooks: [tools/site_hooks.py]
theme:
  name: mkdocs
  navigation_depth: 3

# A broken link, or a page that is missing below, fails the build.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: performance-*.md

nav:
  - Home: index.md
  - Guides:
      - installing.md
      - guides/first-steps.md
      - guides/embeddings.md
      - guides/sampling.md
      - guides/numpy-pipeline.md
      - guides/c.md
      - guides/tracking-speed.md
  - Topics:
      - api.md
      - matmul.md
      - quantized.md
      - conv.md
      - rows.md
      - statistics.md
      - elementwise.md
      - roi.md
      - pytorch.md
      - compile.md
      - pytorch-operators.md
  - Reference:
      - reference/index.md
      - reference/matmul.md
      - reference/quantized.md
      - reference/conv.md
      - reference/rows.md
      - reference/statistics.md
      - reference/elementwise.md
      - reference/comparing.md
      - reference/roi.md
      - reference/runtime.md
      - reference/torch.md
  - Background:
      - performance.md
      - accuracy.md
      - compatibility.md
      - how-it-works.md
      - architecture.md
      - contributing.md
