//! A structured scope's entries as rules and boundaries. What cannot be said exactly is left out of
//! a rule, and widened in a boundary.

use std::collections::BTreeMap;

use remit_core::{Boundary, Class, Condition, Literal, Name, Rule, ToolPattern, text};
use remit_scope::write;
use serde_json::Value;

use super::Remarks;
use crate::dialect::Dialect;
use crate::inspection::listed;
use crate::schema::{Entry, PATTERN_BYTES, Schema, has_stray_mark};

const RESOURCE: &str = "resource";
/// A `.` or `..` part, a `//` that follows no URL's scheme, or a control character or line end.
/// Each lets a resource match a wildcard while it names something else.
const DETOURS: &str = r"(.*/)?\.\.?(/.*)?|(.*[^:/])?//.*|.*[\p{Cc}\p{Zl}\p{Zp}].*";
/// The SDK's `*`, which crosses no line end.
const STAR: &str = r"[^\n\r\p{Zl}\p{Zp}]*";

/// The lines of each table, unless no rule is left.
pub(super) fn tables(
    schema: &Schema<'_>,
    server: &Name,
    dialect: Dialect,
    remarks: &mut Remarks,
) -> Option<Vec<Vec<String>>> {
    let (mut tables, mut kept) = (Vec::new(), Vec::new());
    for (place, entry) in schema.allowed.all.iter().enumerate() {
        let lines = rule(entry, schema, place, server, dialect).and_then(|rule| {
            write::rule(&rule, &BTreeMap::new()).ok_or("a scope file cannot spell it".into())
        });
        match lines {
            Ok(lines) => {
                tables.push(lines);
                kept.push(entry);
            }
            Err(cause) => {
                remarks.left_out.push(format!("The rule for {}, because {cause}.", entry.words()));
            }
        }
    }
    if tables.is_empty() {
        return None;
    }
    let entries = schema.allowed.all.iter().chain(&schema.denied.all);
    let others =
        entries.flat_map(|own| own.members.without(&["operation", RESOURCE, "constraints"]));
    let others: BTreeMap<&str, _> = others.collect();
    let others = listed(others.into_keys());
    remarks.left_out.extend(others.map(|names| format!("In the rules, {names}.")));
    if kept.iter().any(|entry| !entry.constraints.is_empty()) {
        remarks.stricter.push(
            "A constrained argument must be there, of the right type, and pass. The SDK often lets it go."
                .into(),
        );
    }
    for entry in &schema.denied.all {
        tables.push(write::boundary(&boundary(entry, server, remarks))?);
    }
    if kept.iter().any(|entry| entry.resource.contains('*')) {
        let remark = "A resource may hold no `.` or `..` part, stray `//` or control character.";
        let args = [(RESOURCE.into(), matching(DETOURS.into()).into())].into();
        let detours = Boundary { tools: vec![every_tool(server)], args, any_arg: None };
        tables.push([vec![write::comment(remark)], write::boundary(&detours)?].concat());
        remarks.stricter.push(remark.into());
    }
    Some(tables)
}

fn rule<'a>(
    entry: &Entry<'a>,
    schema: &Schema<'a>,
    place: usize,
    server: &Name,
    dialect: Dialect,
) -> Result<Rule, String> {
    let tool = tool(entry, server).ok_or("its operation cannot be a tool's name")?;
    if let Some((_, denial)) = schema.denied.near(entry).find(|(_, denial)| denial.covers(entry)) {
        return Err(format!("the denial of {} overrides it", denial.words()));
    }
    // There the first rule that matches decides, and here any that matches allows.
    let mut earlier =
        schema.allowed.near(entry).take_while(|(at, _)| *at < place).map(|(_, own)| own);
    if let Some(first) = earlier.find(|own| own.overlaps(entry) && !entry.is_as_tight_as(own)) {
        return Err(format!("it would get around the constraints on {}", first.words()));
    }
    let resource = match entry.resource {
        "" => return Err("the SDK denies an empty resource".into()),
        _ if entry.is_ambiguous => return Err("the SDK misreads a `?` beside a wildcard".into()),
        "*" => matching(".+".into()),
        pattern => like(pattern, ".*"),
    };
    let mut args = BTreeMap::from([(RESOURCE.to_owned(), resource.into())]);
    for (name, value) in &entry.constraints {
        let condition = constraint(value, dialect).filter(|_| !name.eq_ignore_ascii_case(RESOURCE));
        let cause = || {
            format!("no condition says what its constraint {} does", text::excerpt(&(*name).into()))
        };
        args.insert((*name).into(), condition.ok_or_else(cause)?.into());
    }
    Ok(Rule { args, ..Rule::new(class(entry.operation), vec![tool]) })
}

fn constraint(value: &Value, dialect: Dialect) -> Option<Condition> {
    let one_of = |values: &[Value]| {
        let is_plain = |value: &Value| value.is_string() || value.is_number() || value.is_boolean();
        let literals = values.iter().cloned().map(Literal);
        (!values.is_empty() && values.iter().all(is_plain))
            .then(|| Condition { one_of: Some(literals.collect()), ..Condition::default() })
    };
    match value {
        Value::Number(most) => {
            Some(Condition { max: Some(most.clone().into()), ..Condition::default() })
        }
        Value::String(pattern) if pattern.contains('*') => {
            let is_misread = dialect == Dialect::JavaScript && has_stray_mark(pattern);
            (pattern.len() <= PATTERN_BYTES && !is_misread).then(|| like(pattern, STAR))
        }
        Value::Array(values) => one_of(values),
        one => one_of(std::slice::from_ref(one)),
    }
}

fn boundary(entry: &Entry<'_>, server: &Name, remarks: &mut Remarks) -> Boundary {
    let tool = tool(entry, server);
    if tool.is_none() || entry.is_ambiguous {
        remarks.stricter.push(format!(
            "The denial of {} cannot be said exactly, so it forbids more.",
            entry.words()
        ));
    }
    let resource = Some(entry.widest.as_str()).filter(|pattern| *pattern != "*");
    Boundary {
        tools: vec![tool.unwrap_or_else(|| every_tool(server))],
        args: resource
            .map(|pattern| (RESOURCE.into(), like(pattern, ".*").into()))
            .into_iter()
            .collect(),
        any_arg: None,
    }
}

fn tool(entry: &Entry<'_>, server: &Name) -> Option<ToolPattern> {
    let name = format!("{server}:{}", entry.operation);
    (entry.operation == "*" || write::is_tool(&name)).then(|| ToolPattern::new(name))
}

fn every_tool(server: &Name) -> ToolPattern {
    ToolPattern::new(format!("{server}:*"))
}

/// A `glob` that starts as a path does would be moved to the scope file's folder.
fn like(pattern: &str, star: &str) -> Condition {
    if !pattern.contains('*') {
        return Condition { one_of: Some(vec![Literal(pattern.into())]), ..Condition::default() };
    }
    matching(pattern.split('*').map(regex_syntax::escape).collect::<Vec<_>>().join(star))
}

fn matching(regex: String) -> Condition {
    Condition { regex: Some(regex), ..Condition::default() }
}

/// A class is only a label, so an operation that is not known gets one that a reader will notice.
fn class(operation: &str) -> Class {
    match operation {
        "read" | "list" | "get" | "search" => Class::Reads,
        "delete" | "remove" => Class::Deletes,
        "execute" | "run" | "*" => Class::Executes,
        _ => Class::Writes,
    }
}
