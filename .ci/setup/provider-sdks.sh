# shellcheck shell=bash
# The vendors' own Python SDKs, whose types check our request bodies.
python_env provider-sdks anthropic==2.25.0 openai==3.76.1 google-genai==3.12.0 ollama==0.6.5
export PROVIDER_SDKS_PYTHON=$CI_CACHE/provider-sdks/bin/python
