use serde_json::{Value, json};

use super::super::result::{Call, Failure};
use super::Question;

fn question(id: &str, truth: Value) -> Question {
    let properties = json!({
        "city": {"type": "string"},
        "nights": {"type": "integer"},
        "price": {"type": "float", "optional": true},
        "spot": {"type": "tuple", "items": {"type": "float"}},
        "guests": {"type": "dict", "properties": {"type": {"type": "any"}}},
    });
    let function = json!({"name": "inn.book", "parameters": {"type": "dict", "properties": properties, "required": ["city"]}});
    let line =
        json!({"id": id, "question": [[{"role": "user", "content": "Book it"}]], "function": [function]});
    Question::new(serde_json::from_value(truth).unwrap(), serde_json::from_value(line).unwrap()).unwrap()
}

fn judge(accepted: &[Value], given: &[Value]) -> Option<Failure> {
    let truth = accepted.iter().map(|args| json!({"inn.book": args})).collect();
    let calls: Vec<_> =
        given.iter().map(|args| Call { name: "inn_book".into(), arguments: args.clone() }).collect();
    question("parallel_1", truth).judge(&calls).err().map(|fault| fault.failure)
}

#[test]
fn names_and_types_become_those_of_json_schema() {
    let tool = &question("irrelevance_1", Value::Null).harness.tools[0];
    assert_eq!(tool.name, "inn_book");
    let properties = &tool.parameters["properties"];
    assert_eq!(properties["price"], json!({"type": "number"}));
    assert_eq!(properties["spot"], json!({"type": "array", "items": {"type": "number"}}));
    assert_eq!(properties["guests"], json!({"type": "object", "properties": {"type": {"type": "string"}}}));
}

#[test]
fn arguments_are_compared_by_the_leaderboards_rules() {
    use Failure::*;
    let accepted = [json!({
        "city": ["St. John's", "YYT"], "nights": [2, ""], "price": ["", 80.0], "spot": ["", "my_spot"],
        "guests": ["", {"adults": [2], "pets": ["", "no"]}],
    })];
    for (extra, failure) in [
        (json!({"city": "st johns"}), Some(WrongArguments)),
        (json!({"city": "ST-JOHN'S"}), None),
        (json!({"price": 80}), None),
        (json!({"price": 81}), Some(WrongArguments)),
        (json!({"nights": "2"}), Some(InvalidArguments)),
        (json!({"nights": 2.0}), Some(InvalidArguments)),
        (json!({"nights": ""}), Some(InvalidArguments)),
        (json!({"spot": "my_spot"}), None),
        (json!({"guests": {"adults": 2}}), None),
        (json!({"guests": {"pets": "No"}}), Some(WrongArguments)),
        (json!({"guests": {"adults": 2, "cots": 1}}), Some(WrongArguments)),
        (json!({"view": "sea"}), Some(InvalidArguments)),
    ] {
        let mut given = json!({"city": "yyt"});
        given.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        assert_eq!(judge(&accepted, &[given]), failure, "{extra}");
    }
    assert_eq!(judge(&accepted, &[json!({})]), Some(WrongArguments));
}

#[test]
fn all_calls_and_no_others_come_in_any_order() {
    let accepted = [json!({"city": ["Oslo", "Bergen"]}), json!({"city": ["Oslo"]})];
    let [oslo, bergen] = ["Oslo", "Bergen"].map(|city| json!({"city": city}));
    assert_eq!(judge(&accepted, &[oslo.clone(), bergen.clone()]), None);
    assert_eq!(judge(&accepted, &[bergen.clone(), oslo.clone()]), None);
    assert_eq!(judge(&accepted, &[bergen.clone(), bergen]), Some(Failure::NeedlessCall));
    assert_eq!(judge(&accepted, &[oslo]), Some(Failure::NotParallel));
    assert_eq!(judge(&accepted, &[]), Some(Failure::NoCall));
}

/// Whether `given` passes as the only argument of a question with this id.
fn passes(id: &str, declared: &Value, accepted: &Value, given: &Value) -> bool {
    let function = json!({"name": "f", "parameters": {"type": "dict", "properties": {"a": declared}}});
    let line = json!({"id": id, "question": [[]], "function": [function]});
    let truth = serde_json::from_value(json!([{"f": {"a": accepted}}])).unwrap();
    let question = Question::new(truth, serde_json::from_value(line).unwrap()).unwrap();
    question.judge(&[Call { name: "f".into(), arguments: json!({"a": given}) }]).is_ok()
}

#[test]
fn nested_and_untyped_values_pass_only_when_right() {
    let list_of = |kind: &str| json!({"type": "array", "items": {"type": kind}});
    let (table, any) = (json!({"type": "dict"}), json!({"type": "any"}));
    for (declared, accepted, right, wrong) in [
        (list_of("dict"), json!([[{"k": ["a", "b"]}]]), json!([{"k": "B"}]), json!([{"k": ["a", "b"]}])),
        (list_of("any"), json!([["New York", 2]]), json!(["new york", 2]), json!([2, "New York"])),
        (list_of("integer"), json!([[1, 2], ""]), json!([1, 2]), json!([1.0, 2])),
        (list_of("float"), json!([[1.0]]), json!([1]), json!(["1"])),
        (table.clone(), json!([{"k": [{"x": [1, 2]}]}]), json!({"k": {"x": [1, 2]}}), json!({"k": {}})),
        (table, json!([{"k": [2]}]), json!({"k": 2}), json!({"k": [2]})),
        (any, json!([[{"k": [1]}]]), json!([{"k": 1}]), json!([])),
        (json!({"type": "string"}), json!(["", null]), Value::Null, json!("null")),
        (json!({"type": "boolean"}), json!([true, ""]), json!(true), json!("true")),
    ] {
        assert!(passes("live_simple_3-1-0", &declared, &accepted, &right), "{right}");
        assert!(!passes("live_simple_3-1-0", &declared, &accepted, &wrong), "{wrong}");
    }
}

#[test]
fn java_and_javascript_arguments_are_source_text() {
    for (id, kind, accepted, right, wrong) in [
        ("simple_java_1", "integer", json!([5]), "5", json!(5)),
        ("java_1", "long", json!([5]), "5L", json!("6L")),
        ("simple_java_1", "any", json!(["orderList"]), "orderList", json!("orders")),
        (
            "simple_java_1",
            "HashMap",
            json!([{"n": [1]}]),
            r#"new HashMap<>() {{ put("n", 1); }}"#,
            json!({"n": 1}),
        ),
        ("simple_javascript_1", "Boolean", json!([true]), "true", json!("false")),
        ("javascript_1", "array", json!(["myItems"]), "myItems", json!("myitems")),
        ("simple_javascript_1", "dict", json!([{"m": ["GET"]}]), "{m: 'get'}", json!("{m: 'PUT'}")),
    ] {
        let declared = json!({"type": kind});
        assert!(passes(id, &declared, &accepted, &right.into()), "{right}");
        assert!(!passes(id, &declared, &accepted, &wrong), "{wrong}");
    }
    let offered = &question("simple_java_1", json!([])).harness.tools[0].parameters;
    let description = "Give it as Java source text of the type integer.";
    assert_eq!(offered["properties"]["nights"], json!({"type": "string", "description": description}));
}
