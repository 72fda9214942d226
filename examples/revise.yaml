# A draft, a review, a revision loop, and an approval gate before the file is written.
#
#   depute run examples/revise.yaml --input subject="why we moved to weekly releases" --permissions edit
name: revise
description: Write a post, review it, revise it until no point is open, and save it after approval.

inputs:
  subject:
    description: What the post is about

defaults:
  model: anthropic/claude-sonnet-4-6

tasks:
  write:
    tools: []
    prompt: Write a blog post of about 400 words on {{ inputs.subject }}.

  review:
    depends_on: [write]
    model: openai/gpt-5.4
    tools: []
    prompt: Review the post as a strict editor. Pass it only if it could be published as it is.
    output_schema:
      type: object
      required: [passed, points]
      properties:
        passed: { type: boolean }
        points: { type: array, items: { type: string } }

  revise:
    depends_on: [write, review]
    when: not tasks.review.output.passed
    repeat: { until: output.open_points | length == 0, max: 3 }
    tools: []
    prompt: |
      Revise the post to meet the review. Then list the review's points that your version still leaves open.
      {% if previous %}
      Start from your last version, which left these open: {{ previous.output.open_points | join("; ") }}

      {{ previous.output.post }}
      {% endif %}
    output_schema:
      type: object
      required: [post, open_points]
      properties:
        post: { type: string }
        open_points: { type: array, items: { type: string } }

  publish:
    depends_on: [write, review, revise]
    join: settled # `revise` is skipped when the first draft passes
    when: tasks.revise.status == "completed" or (tasks.review.status == "completed" and tasks.review.output.passed)
    approval: Save the post as post.md?
    required_capabilities: [write_workspace]
    artifacts: [post.md]
    prompt: Save the latest version of the post, unchanged, as post.md.
