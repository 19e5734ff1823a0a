# Starts Ollama on each card in turn.
spec:
  containers:
    - name: probe
      image: ollama
      command: [/bin/sh, /gpucert/llm.sh]
      env:
        - {name: OLLAMA_HOST, value: "127.0.0.1:11434"} # the image listens on every address
        - {name: OLLAMA_VULKAN, value: "0"} # Vulkan would hide a broken CUDA, and ignores CUDA_VISIBLE_DEVICES
        - {name: OLLAMA_NO_CLOUD, value: "1"}
        - {name: OLLAMA_LOAD_TIMEOUT, value: 24h} # so that `timeouts.run` decides, and not its own five minutes
        - {name: OLLAMA_CONTEXT_LENGTH, value: "2048"} # else it depends on the card's memory
