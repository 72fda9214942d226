# One model plans, one run per question searches the web, and a final run merges the results.
#
#   depute run examples/research.yaml --input topic="sodium-ion batteries for home storage"
name: research
description: Split a topic into questions, research them concurrently, and merge the findings.

inputs:
  topic:
    description: What to research
  questions:
    description: How many questions to split it into
    default: 4

defaults:
  model: anthropic/claude-sonnet-4-6
  permissions: read-only

budget:
  max_requests: 80

tasks:
  plan:
    prompt: Split "{{ inputs.topic }}" into {{ inputs.questions }} questions that can be researched independently.
    output_schema:
      type: object
      required: [questions]
      properties:
        questions: { type: array, items: { type: string }, minItems: 1, maxItems: 12 }

  search:
    depends_on: [plan]
    for_each: tasks.plan.output.questions
    model: openai/gpt-5.4
    fallback: [anthropic/claude-sonnet-4-6]
    required_capabilities: [network_search]
    limits: { max_turns: 10, hard_timeout: 10m }
    prompt: |
      Answer this one question from current sources: {{ item }}

  report:
    depends_on: [plan, search]
    join: settled # write the report even if a search failed
    prompt: |
      Merge the findings into one report on {{ inputs.topic }}.
      Keep each source beside its claim, and say which of the plan's questions went unanswered.
