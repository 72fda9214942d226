# Three models review a change independently. A fourth run reports agreements and disagreements.
#
#   git diff | depute run examples/review.yaml --input diff=@-
name: review
description: Review a diff with three models.

inputs:
  diff:
    description: The output of git diff
  focus:
    description: What to look for
    default: bugs, security holes and missing tests

tasks:
  review:
    consensus: [openai/gpt-5.4, anthropic/claude-sonnet-4-6, deepseek/deepseek-v4-flash]
    model: anthropic/claude-sonnet-4-6
    permissions: read-only
    when: inputs.diff | trim != ""
    prompt: |
      Review this change for {{ inputs.focus }}. Read the code around it where you need to.
      For each finding give the file, the line, what goes wrong and how to fix it. If you find nothing, say so.

      {{ inputs.diff }}
