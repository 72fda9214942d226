# A chain on three providers. Each task starts once its dependencies' results are committed.
#
#   depute run examples/launch.yaml --input product="a calendar for gardeners"
name: launch
description: Research a product, write its launch copy, then build the landing page.

inputs:
  product:
    description: What is being launched
    default: a job queue that survives power cuts

tasks:
  research:
    model: openai/gpt-5.4
    prompt: |
      Research the market for {{ inputs.product }}.
      Report who needs it, what they use today, and the three strongest reasons to switch.

  copy:
    model: anthropic/claude-sonnet-4-6
    depends_on: [research]
    prompt: |
      Write launch copy for {{ inputs.product }}: a headline, three benefits and a call to action.
      Claim only what the research supports.

  implement:
    model: deepseek/deepseek-v4-flash
    depends_on: [research, copy]
    prompt: Turn the copy into a landing page. Answer with one HTML document that needs no other file.
