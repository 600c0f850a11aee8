# The default image of `sandstile run`, which builds it on first use. An image of your own
# needs git, and must work for the user 1000 with /home/agent as its home.

ARG BASE=docker.io/library/node:24-bookworm
FROM ${BASE}
# The versions that Sandstile is tested with.
RUN npm install --global @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 && npm cache clean --force
