site_name: video-llms
site_dir: outputs/site
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_options: {warnings: false}
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - choosing-a-model.md
  - your-own-model.md
  - Use:
      - question-answering.md
      - long-videos.md
      - search.md
      - hub-models.md
      - serving.md
      - remote.md
      - captioning.md
      - tracking.md
      - demo.md
      - speech.md
      - reading-video.md
  - Train:
      - data.md
      - training.md
      - scores.md
      - many-devices.md
      - papers.md
      - lora.md
      - distilling.md
      - evaluating.md
      - benchmarks.md
      - hub.md
  - Architectures:
      - resnet-vllm.md
      - itercotok.md
      - mvgpt.md
      - grounded-qa.md
      - adding-an-architecture.md
  - Reference:
      - results.md
      - performance.md
      - api.md
