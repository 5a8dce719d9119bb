#!/bin/sh
# Asks a local model a question about a CSV file. The model must be one that can call tools.
#
#   Ollama      OLLAMA_CONTEXT_LENGTH=32768 ollama serve; ollama pull qwen3:8b
#               examples/delegate.sh
#   llama.cpp   llama-server --jinja -c 32768 -m MODEL.gguf
#               SANDBOX_LLM_BASE_URL=http://127.0.0.1:8080/v1 examples/delegate.sh
#
# An argument replaces the question. BERTH names the program, if it is not build/berth.
set -eu

berth=${BERTH:-$(dirname "$0")/../build/berth}
export SANDBOX_LLM_BASE_URL="${SANDBOX_LLM_BASE_URL:-http://127.0.0.1:11434/v1}"
export SANDBOX_LLM_MODEL="${SANDBOX_LLM_MODEL:-qwen3:8b}"
# With the reply's 8,192 tokens, this fits a context of 32,768.
export SANDBOX_LLM_CONTEXT_MAX_TOKENS="${SANDBOX_LLM_CONTEXT_MAX_TOKENS:-20000}"

# A running service would keep its own model, so these commands get a state folder to themselves.
unset SANDBOX_URL
SANDBOX_STATE_DIR=$(mktemp -d)
export SANDBOX_STATE_DIR
trap 'rm -rf "$SANDBOX_STATE_DIR"' EXIT
trap 'exit 130' INT

"$berth" cp - demo:sales.csv <<'END'
region,year,revenue
North,2024,1200
North,2025,1380
South,2024,800
South,2025,1160
West,2024,2100
West,2025,2520
END

"$berth" delegate -s demo --trace "${1:-Which region grew fastest in sales.csv?}"
