//! Tests of template validation, limits and evaluation.

use minijinja::context;
use serde_json::json;

use super::*;
use crate::domain::Task;
use crate::rules::admission::validate_tasks;

fn list_errors(task: Task) -> Vec<String> {
    let inputs = serde_json::from_value(json!({"text": "<a>", "none": []})).unwrap();
    validate_tasks(&[task.key("w", "t").after(["my-up"])], &inputs)
        .into_iter()
        .map(|problem| problem.message)
        .collect()
}

#[test]
fn invalid_template_is_rejected_at_admission_with_cause() {
    for (template, expected_text) in [
        (
            "{{ tasks['other'].summary }}",
            "`other` is not listed in depends_on",
        ),
        ("{{ tasks['my-up'].sumary }}", "did you mean `summary`"),
        (
            "{{ (tasks.other.summary | trim)[:100] }}",
            "`other` is not listed in depends_on",
        ),
        ("{{ tasks.my-up.summary }}", "as ['my-up']"),
        (
            "{{ inputs['txet'] }}{{ tasks['my-up'].summary }}",
            "not one of the inputs",
        ),
        (
            "{{ tasks['my-up'].summary | strip }}",
            "no filter named `strip`",
        ),
        (
            "{{ tasks['my-up'].summary is not blank }}",
            "no test named `blank`",
        ),
        ("{{ tasks['my-up'].summary.strip() }}", "no methods"),
        (
            "{{ ([1] * 99999 * 999) ~ '' }}",
            "both `*` and a list literal",
        ),
        (
            "{% if [1] * 99999999 in '' %}{% endif %}",
            "both `*` and a list literal",
        ),
        ("{{ inputs.none | first | tojson }}", "undefined"),
    ] {
        let errors = list_errors(Task::from_template(template));
        assert!(
            matches!(&errors[..], [message] if message.contains(expected_text)),
            "{template}: {errors:?}"
        );
    }
}

#[test]
fn unbounded_template_is_rejected_without_stack_overflow() {
    let doubling_prefix = format!(
        "{{% set a = 'x' * 99999 %}}{}",
        "{% set a = [a, a] %}".repeat(60)
    );
    for template in [
        "{% for a in range(99999) %}{{ range(99999) | sum }}{% endfor %}".to_owned(),
        "{{ 'x' * 10000000000 }}".to_owned(),
        format!("{{{{ 1{} }}}}", " + 1".repeat(50_000)),
        format!("{{% if 0 %}}{}{{% endif %}}", "{% elif 0 %}".repeat(5_000)),
        format!(
            "{{% set a = 1 %}}{}{{{{ a }}}}",
            "{% set a = [[[[[a]]]]] %}".repeat(5_000)
        ),
        format!("{doubling_prefix}{{{{ a | tojson }}}}"),
        format!("{doubling_prefix}{{{{ a | string }}}}"),
        format!("{doubling_prefix}{{{{ a ~ '' }}}}"),
        format!("{doubling_prefix}{{{{ a | trim }}}}"),
        format!(
            "{{% set a = 1 %}}{}{{{{ a in '' }}}}",
            "{% set a = dict(x=a, y=a) %}".repeat(60)
        ),
        format!(
            "{{% set a = 'x' * 999 %}}{}{{{{ a ~ '' }}}}",
            "{% set a = {1: a, 2: a} %}".repeat(60)
        ),
        format!(
            "{{{{ ('x' * 99999){} ~ '' }}}}",
            " | batch(99999, 'x' * 99999)".repeat(2)
        ),
        "{% set a = 'x' * 99999 %}{% set a = [a] %}{{ (a * 99999) ~ '' }}".to_owned(),
    ] {
        let errors = list_errors(Task::from_template(&template));
        assert!(
            matches!(&errors[..], [message] if message.contains("the limit of")),
            "{template:.60}: {errors:?}"
        );
    }
}

#[test]
fn valid_templates_are_accepted() {
    for template in [
        "{{ tasks['my-up'].output['a b'].c | default('none') }}".to_owned(),
        "{% for tasks in [{'a': 1}] %}{{ tasks['a'] }}{{ loop.cycle(1, 2) }}{% endfor %}"
            .to_owned(),
        "This is not a | filter. {% raw %}{{ a | b }}{% endraw %}{{ 1 is not none }}".to_owned(),
        format!(
            "{{% if 0 %}}{}{{{{ 1{} }}}}{{% endif %}}",
            "{% elif 1 %}".repeat(200),
            " + 1".repeat(300)
        ),
    ] {
        assert_eq!(
            list_errors(Task::from_template(&template)),
            [""; 0],
            "{template:.60}"
        );
    }
}

#[test]
fn false_condition_skips_prompt_validation() {
    let task = Task::from_template("Look at {{ inputs.none[0] }}");
    assert_eq!(list_errors(task.clone()).len(), 1);
    assert_eq!(
        list_errors(Task {
            when: Some("inputs.none".into()),
            ..task
        }),
        [""; 0]
    );
}

#[test]
fn tojson_preserves_markup_and_maximum_size_input_renders() {
    let context = context! { list => vec!["<a>"], large => "x".repeat(MAX_PROMPT_BYTES) };
    assert_eq!(
        render_template(
            "{{ list | tojson }} {{ list | tojson(indent=2) }}",
            &context,
            &Cell::default()
        )
        .unwrap(),
        "[\"<a>\"] [\n  \"<a>\"\n]"
    );
    assert_eq!(
        render_template("{{ large | trim }}", &context, &Cell::default())
            .unwrap()
            .len(),
        MAX_PROMPT_BYTES
    );
}

#[test]
fn metering_does_not_change_output() {
    let context =
        context! { rows => convert_to_jinja(&json!([{"n": 2, "below": [{"n": 3}]}, {"n": 1}])) };
    for template in [
        "{{ rows | sort(attribute='n') | map(attribute='n') | join(',') }} {{ rows[0].n * 2 + 1 }}",
        "{% for row in rows recursive %}{{ row.n }}(\
         {{ loop(row.below | default([])) }}){% endfor %}",
        "{% for row in rows if row.n in [1, 5] %}{{ [loop.index, (row.n, {'a': row})] }}\
         {% else %}no{% endfor %}",
        "{{ 1 < rows | length < 3 }} {{ [] | first | default('x') }} \
         {{ rows is ne [] and range(2) | list }}",
        "{% filter upper %}a{% endfilter %}{% set b | trim %} b {% endset %}\
         {{ b if rows else [b] }}\n",
    ] {
        let expected = ENVIRONMENT.render_str(template, context.clone()).unwrap();
        assert_eq!(
            render_template(template, &context, &Cell::default()).unwrap(),
            expected
        );
    }
}

#[test]
fn filter_chain_over_maximum_items_is_within_fuel_limit() {
    let rows = vec![json!({"name": "x".repeat(1000), "size": 1, "kind": "file"}); MAX_ITEMS];
    let chain = Items::Expression(
        "rows | selectattr('size') | rejectattr('kind', 'eq', 'x') | list".into(),
    );
    assert_eq!(
        evaluate_items(&chain, &context! { rows => convert_to_jinja(&rows) }).unwrap(),
        rows
    );
}

#[test]
fn comparison_of_string_with_number_or_boolean_is_rejected() {
    let context = context! { one => "1", word => "tea", no => "False", previous => () };
    for (condition, expected) in [
        ("one > 3", Err("add `| float`")),
        ("1 == one", Err("add `| float`")),
        ("0 < one < 3", Err("add `| float`")),
        ("no == false", Err("compare it with a string")),
        ("previous.summary", Err("is undefined")),
        ("previous.summary == word", Err("none in the first round")),
        ("one | float > 3", Ok(false)),
        ("one < word", Ok(true)),
        ("word == 1", Ok(false)),
        ("1 not in [one] and word != none", Ok(true)),
    ] {
        match (evaluate_condition(condition, &context), expected) {
            (Err(message), Err(expected_text)) => {
                assert!(message.contains(expected_text), "{condition}: {message}")
            }
            (actual, expected) => assert_eq!(
                actual.as_ref().copied().map_err(String::as_str),
                expected,
                "{condition}"
            ),
        }
    }
}

#[test]
fn item_above_nesting_limit_is_rejected() {
    let nested_list = (0..100).fold(json!(1), |inner, _| json!([inner]));
    let evaluate_list = |source: &str| {
        evaluate_items(
            &Items::Expression(source.into()),
            &context! { deep => convert_to_jinja(&nested_list) },
        )
    };
    assert_eq!(
        evaluate_list("[deep]").unwrap(),
        std::slice::from_ref(&nested_list)
    );
    assert!(evaluate_list("[[deep]]").unwrap_err().contains("nested"));
}

#[test]
fn jinja_panic_becomes_template_error() {
    let source = "text | format(1)";
    let context = context! { text => "100%é" };
    assert!(render_template(&format!("{{{{ {source} }}}}"), &context, &Cell::default()).is_err());
    assert!(evaluate_condition(source, &context).is_err());
    assert_eq!(
        list_errors(Task::from_template("{{ '%é' | format(1) }}")).len(),
        1
    );
}

#[test]
fn missing_value_renders_as_empty_text() {
    let context = convert_to_jinja(&json!({"missing": null, "list": ["a", null, "b"]}));
    let source =
        "[{{ missing }}] {{ 'a' ~ missing ~ 'b' }} {{ list | join(',') }} {{ missing | tojson }}";

    let text = render_template(source, &context, &Cell::default());

    assert_eq!(text.unwrap(), "[] ab a,,b null");
}
