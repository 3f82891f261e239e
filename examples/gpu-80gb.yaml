# A config for one 80 GB GPU, such as an H100.
# NOT YET RUN ON A GPU: the choice of models and their context windows are estimates.
# Check each model with `agentbox models probe NAME`, and lower context_window if one does not fit.
repos_root: [~/src]
default_model: coder

# The three models share the GPU, so only one of them is loaded at a time.
models:
  coder:
    backend: vllm
    description: For code, with many agents at once
    image: vllm/vllm-openai
    args: [Qwen/Qwen3-Coder-30B-A3B-Instruct-FP8, --enable-auto-tool-choice, --tool-call-parser, qwen3_xml]
    context_window: 131072
    max_agents: 8
    idle_timeout: 2h
    # hub_token_file: ~/.cache/huggingface/token   # for a gated model

  reasoner:
    backend: vllm
    description: Slower, for reviews and hard bugs
    image: vllm/vllm-openai
    args: [openai/gpt-oss-120b, --enable-auto-tool-choice, --tool-call-parser, openai, --gpu-memory-utilization, 0.95]
    context_window: 65536
    max_agents: 2
    # The first load downloads the weights, so it needs more time.
    load_timeout: 1h

  small:
    backend: ollama
    description: Quick to load, for small edits
    ollama_model: qwen3:8b
    context_window: 32768
    max_agents: 1
    idle_timeout: 10m
