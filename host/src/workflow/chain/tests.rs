use crate::Json;
use crate::workflow::fit_plugin;
use crate::workflow::load::tests::load_text;

/// Writes `gives X` and `needs X` out as steps, `<a b>` as an object with those keys, and `#` as a new id.
fn expand(file: &str) -> String {
    let object = |piece: &str| {
        let (keys, rest) = piece.split_once('>').unwrap();
        format!("{{type: object, required: [{}]}}{rest}", keys.replace(' ', ", "))
    };
    let mut pieces = file.split('<');
    let file: String = pieces.next().map(String::from).into_iter().chain(pieces.map(object)).collect();
    let file = file.replace("gives ", "native: n, output: ").replace("needs ", "native: n, input: ");
    let numbered = file.split("#,").enumerate().map(|(n, piece)| format!("id: n{n},{piece}"));
    format!("{{{}}}", numbered.collect::<String>())
}

#[track_caller]
fn fits(file: &str) {
    load_text(&expand(file)).unwrap_or_else(|error| panic!("{error}"));
}

#[track_caller]
fn misses(file: &str, why: &str) {
    let message = load_text(&expand(file)).unwrap_err().message;
    assert!(message.contains(why) && message.matches("error:").count() == 1, "{message}");
}

const NO_A: &str = "`a` is needed";

#[test]
fn keys_come_from_the_last_output_and_the_lists_input() {
    fits("input: <a>, steps: [{#, gives {type: string}}, {#, needs <a message>}]");
    misses("steps: [{#, gives <a>}, {#, gives <b>}, {#, needs <a>}]", NO_A);
    misses("input: <b>, steps: [{#, needs <a>}]", NO_A);
    fits("steps: [{#, gives <a>}, {#, steps: [{#, gives <b>}, {#, needs <a b>}]}]");
    misses("steps: [{#, steps: [{#, gives <b>}, {#, needs <a>}]}]", NO_A);
    misses("input: <a>, steps: [{#, gives {type: array}}, {#, needs <a>}]", "must be an object, but is an array");
    misses("input: <a>, steps: [{#, foreach: x, do: [{#, gives <b>}, {#, needs <a>}]}]", NO_A);
    misses("output: <a>, input: <a>, steps: [{#, gives <b>}]", NO_A);
}

#[test]
fn an_output_that_lists_keys_is_taken_for_an_object() {
    misses("steps: [{#, gives {required: [b]}}, {#, needs <a>}]", NO_A);
    fits("input: <a>, steps: [{#, gives {required: [b]}}, {#, needs <a b>}]");
}

#[test]
fn plain_paths_are_followed_from_every_root_that_is_known() {
    let first =
        "{id: first, gives {required: [n], properties: {n: {type: number}, o: {type: number}}}}, {#, native: n}";
    let second = |keys: &str| format!("input: <b>, steps: [{first}, {{#, {keys}}}]");
    misses(&second("with: ctx.getStepResult('first').n, needs {type: string}"), "what its `with` gives");
    fits(&second("with: ctx.getStepResult('first').n, needs {type: number}"));
    fits(&second("with: ctx.getStepResult('first').o, needs {type: [string, 'null']}"));
    misses(&second("with: ctx.inputData, needs <a>"), NO_A);
    misses(&second("foreach: ctx.getStepResult('first').n, do: [{#, native: n}]"), "must be an array");
    misses(&second("foreach: ctx.resumeData.items, do: [{#, native: n}]"), "getStepResult");
}

#[test]
fn the_unknown_stays_unknown() {
    fits("steps: [{#, needs <a>}]");
    fits("input: <b>, steps: [{#, native: n}, {#, needs <a>}]");
    fits("steps: [{#, native: n}, {#, steps: [{#, gives <b>}, {#, needs <a>}]}]");
    fits("steps: [{#, gives <b>}, {#, with: x, needs <a>}]");
    fits("steps: [{#, gives {}}, {#, needs <a>}]");
    fits("steps: [{#, gives {type: object, anyOf: [<a>]}}, {#, needs <a>}]");
    fits("steps: [{#, gives {type: object, additionalProperties: {type: string}}}, {#, needs <a>}]");
    fits("steps: [{#, steps: [{#, wait: {}}]}, {#, needs <a>}]");
}

#[test]
fn only_what_can_never_fit_is_refused() {
    let pair = |given: &str, wanted: &str| {
        format!(
            "steps: [{{#, gives {{type: object, properties: {{a: {given}}}}}}}, {{#, needs {{required: [a], properties: {{a: {wanted}}}}}}}]"
        )
    };
    fits(&pair("{type: number}", "{type: integer}"));
    fits(&pair("{type: [string, 'null']}", "{type: string}"));
    fits(&pair("{enum: [1.0, x]}", "{enum: [1]}"));
    fits(&pair("{type: array, prefixItems: [true], items: {type: string}}", "{items: {type: number}}"));
    misses(&pair("{enum: [x]}", "{enum: [y, z]}"), r#"`a` must be one of "y", "z""#);
    misses(&pair("{enum: [1]}", "{type: string}"), "`a` must be a string, but is an integer");
    misses(&pair("{type: array, items: <b>}", "{items: <c>}"), "`a[].c` is needed");
}

#[test]
fn references_are_followed_and_cycles_end() {
    let tree = |leaf| {
        format!(
            "{{$ref: '#/$defs/t', $defs: {{t: {{type: object, properties: {{kids: {{items: {{$ref: '#/$defs/t'}}}}, v: {{type: {leaf}}}}}}}}}}}"
        )
    };
    fits(&format!("steps: [{{#, gives {0}}}, {{#, needs {0}}}]", tree("string")));
    misses(
        &format!("steps: [{{#, gives {}}}, {{#, needs {}}}]", tree("string"), tree("number")),
        "`v` must be a number",
    );
    let doubling = (0..30).map(|n| {
        format!(
            "d{n}: {{type: object, properties: {{l: {{$ref: '#/$defs/d{0}'}}, r: {{$ref: '#/$defs/d{0}'}}}}}},",
            n + 1
        )
    });
    let wide = format!("{{$ref: '#/$defs/d0', $defs: {{{} d30: true}}}}", doubling.collect::<String>());
    fits(&format!("steps: [{{#, gives {wide}}}, {{#, needs {wide}}}]"));
}

#[test]
fn nothing_hands_the_input_on() {
    fits(
        "steps: [{#, gives <a>}, {#, sleep: 1s}, {#, wait: {}, answer: <b>}, {#, gives {type: 'null'}}, {#, needs <a>}]",
    );
    misses("steps: [{#, gives <b>}, {#, wait: {}, answer: <a>}, {#, needs <a>}]", NO_A);
    fits("steps: [{#, gives <a>}, {#, gives {type: [string, 'null']}}, {#, needs <a>}]");
    misses("steps: [{#, gives <b>}, {#, suspend: next, gives <a>}, {#, needs <a>}]", NO_A);
    misses("steps: [{#, steps: [{#, wait: {}, answer: <b>}]}, {#, needs <a>}]", NO_A);
}

#[test]
fn a_sealed_step_gets_and_gives_bare_values() {
    misses("input: <a>, steps: [{#, gives <b>}, {#, sees: [], needs <a>}]", NO_A);
    misses("input: <a>, steps: [{#, gives <b>}, {#, steps: [{#, plugin: p, input: <a>}]}]", NO_A);
    misses("input: <a>, steps: [{#, sees: [], gives <b>}, {#, needs <a>}]", NO_A);
    misses("input: <a>, steps: [{#, sees: [], gives {type: 'null'}}, {#, needs <a>}]", "but is null");
    fits("input: <a>, steps: [{#, sees: [], needs <a>, output: {type: string}}, {#, needs <message>}]");
}

#[test]
fn composites_give_what_their_members_do() {
    fits("steps: [{#, parallel: [{id: a, native: n}]}, {#, needs <a>}]");
    misses("steps: [{#, parallel: [{id: p, gives <b>}]}, {#, needs {properties: {p: <a>}}}]", "`p.a` is needed");
    misses("steps: [{#, gives <b>}, {#, parallel: [{#, gives <a>}, {#, needs <a>}]}]", NO_A);
    misses("steps: [{#, foreach: x, do: [{#, gives <b>}]}, {#, needs {items: <a>}}]", "`[].a` is needed");
    misses("input: {properties: {l: {items: <b>}}}, steps: [{#, foreach: ctx.input.l, do: [{#, needs <a>}]}]", NO_A);
    misses("steps: [{#, llm: {url: 'http://localhost', model: m}}, {#, needs <a>}]", NO_A);
}

#[test]
fn every_arm_must_fit_but_a_condition_may_choose_between_them() {
    let either = "{#, branch: [{when: x, do: [{#, gives <a>}]}], otherwise: [{#, gives <b>}]}";
    misses(&format!("steps: [{either}, {{#, needs <a>}}]"), NO_A);
    fits(&format!("steps: [{either}, {{#, branch: [{{when: x, do: [{{#, needs <a>}}]}}]}}]"));
    fits("input: <b>, steps: [{#, branch: [{when: x, do: [{#, gives <a>}]}]}, {#, needs <a>}]");
    fits(&format!("steps: [{{#, until: x, loop: [{either}]}}, {{#, needs <a>}}]"));
}

#[test]
fn a_loop_takes_its_own_output() {
    misses("input: <a>, steps: [{#, loop: [{#, needs <a>, output: <b>}]}]", NO_A);
    fits("input: <a>, steps: [{#, max: 1, loop: [{#, needs <a>, output: <b>}]}]");
    misses("steps: [{#, collect: true, loop: [{#, native: n}]}, {#, needs {type: object}}]", "but is an array");
}

#[test]
fn handlers_have_their_own_inputs() {
    fits("input: <a>, steps: [{#, native: n, onError: [{#, needs {required: [error], properties: {input: <a>}}}]}]");
    misses("steps: [{#, gives <a>, onError: [{#, gives <b>}]}, {#, needs <a>}]", NO_A);
    misses("input: <a>, steps: [{#, gives <b>, undo: [{#, needs <a>}]}]", NO_A);
    misses("steps: [{#, wait: {notify: [{#, needs <url payload a>}]}}]", NO_A);
}

#[test]
fn a_plugin_is_checked_against_its_place_and_told_nothing_else() {
    let file =
        "input: <card>, steps: [{id: private, gives <a>}, {#, plugin: p, config: {k: 1}}, {id: hidden, needs <b>}]";
    let workflow = load_text(&expand(file)).unwrap();
    let fit = |json: &str| fit_plugin(workflow.plan(), "p", Some(&Json::parse(json).unwrap()));
    assert!(fit_plugin(workflow.plan(), "p", None).is_ok());
    assert!(!fit(r#"{"input":{"required":["a"]},"output":{"required":["b"]}}"#).unwrap().input.is_empty());
    for (description, why) in [
        (r#"{"input":{"required":["card"]}}"#, "misses its `input` schema: `card` is needed"),
        (r#"{"output":{"type":"string"}}"#, "not what the workflow needs: `b` is needed"),
        (r#"{"config":{"required":["z"]}}"#, "`config`"),
        (r#"{"suspend":"again"}"#, "may not suspend"),
        (r#"{"input":{"type":"text"}}"#, "no usable JSON Schema"),
    ] {
        let message = fit(description).unwrap_err();
        assert!(message.contains(why) && !message.contains("private") && !message.contains("hidden"), "{message}");
    }
}
