# A config for one 24 GB GPU, such as an RTX 4090.
# NOT YET RUN ON A GPU: the choice of models and their context windows are estimates.
# Check each model with `agentbox models probe NAME`, and lower context_window if one does not fit.
repos_root: [~/src]
default_model: coder

models:
  coder:
    backend: vllm
    description: For code, with several agents at once
    image: vllm/vllm-openai
    args: [openai/gpt-oss-20b, --enable-auto-tool-choice, --tool-call-parser, openai, --gpu-memory-utilization, 0.9]
    context_window: 65536
    max_agents: 2

  # This model shares the GPU with coder, so only one of the two is loaded at a time.
  small:
    backend: ollama
    description: Quick to load, for small edits
    ollama_model: qwen3:8b
    context_window: 32768
    # Ollama serves one request at a time unless OLLAMA_NUM_PARALLEL says otherwise.
    max_agents: 1
    idle_timeout: 10m
