//! Whether a variable's current value may be read again. If the syntax leaves a doubt, the value counts as needed.

use super::syntax::{Python, ancestors, descendants, is_loop};
use tree_sitter::Node;

/// What the source says of a variable's value at a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    /// No later code reads it.
    Dead,
    /// Later code may read it.
    Needed,
    /// The source is missing or broken, or does not have the variable.
    Unknown,
}

struct Variable<'a> {
    python: &'a Python,
    name: &'a str,
}

fn is_field(node: Node, parent: Node, field: &str) -> bool {
    parent.child_by_field_name(field) == Some(node)
}

fn is_scope(node: Node) -> bool {
    matches!(node.kind(), "function_definition" | "lambda" | "generator_expression" | "module")
}

/// Whether a name is given a value here, and not read.
fn is_bound(name: Node) -> bool {
    let is_pattern =
        |it: &Node| matches!(it.kind(), "pattern_list" | "tuple_pattern" | "list_pattern" | "list_splat_pattern");
    let target = ancestors(name).skip(1).take_while(is_pattern).last().unwrap_or(name);
    target.parent().is_some_and(|parent| match parent.kind() {
        "assignment" | "for_statement" | "for_in_clause" => is_field(target, parent, "left"),
        "default_parameter" | "typed_default_parameter" | "function_definition" => is_field(target, parent, "name"),
        "parameters" | "lambda_parameters" | "typed_parameter" | "as_pattern_target" => true,
        _ => false,
    })
}

fn is_deleted(name: Node) -> bool {
    ancestors(name).skip(1).find(|it| it.kind() != "expression_list").is_some_and(|it| it.kind() == "delete_statement")
}

impl<'a> Variable<'a> {
    /// The identifiers in `node` with the variable's name, without attributes and keyword arguments of that name.
    fn mentions(&self, node: Node<'a>) -> impl Iterator<Item = Node<'a>> {
        let is_variable = |it: &Node| {
            let is_keyword = |parent: Node| parent.kind() == "keyword_argument" && is_field(*it, parent, "name");
            it.parent().is_some_and(|parent| !is_field(*it, parent, "attribute") && !is_keyword(parent))
        };
        descendants(node)
            .filter(|it| it.kind() == "identifier" && self.python.text_of(*it) == self.name)
            .filter(is_variable)
    }

    fn is_own_to(&self, function: Node<'a>) -> bool {
        let is_outer =
            |it: Node| it.parent().is_some_and(|it| matches!(it.kind(), "global_statement" | "nonlocal_statement"));
        self.mentions(function).any(is_bound) && !self.mentions(function).any(is_outer)
    }

    /// The mentions in `node` that mean the variable of `scope`, each with whether it is in an inner function.
    fn uses(&self, node: Node<'a>, scope: Node<'a>) -> impl Iterator<Item = (Node<'a>, bool)> {
        self.mentions(node).filter_map(move |name| {
            let inner: Vec<_> = ancestors(name).take_while(|&it| it != scope).filter(|&it| is_scope(it)).collect();
            (!inner.iter().any(|&function| self.is_own_to(function))).then_some((name, !inner.is_empty()))
        })
    }

    fn is_read_in(&self, node: Node<'a>, scope: Node<'a>) -> bool {
        self.uses(node, scope).any(|(name, _)| !is_bound(name) && !is_deleted(name))
    }

    /// Whether a statement always replaces the value, without having read it.
    fn is_replaced_by(&self, statement: Node<'a>, scope: Node<'a>) -> bool {
        matches!(statement.kind(), "expression_statement" | "assignment" | "delete_statement")
            && self.uses(statement, scope).next().is_some()
            && !self.is_read_in(statement, scope)
    }

    /// Goes through statements in order. Says whether the value is read, or else whether it is replaced on every path.
    fn fate_in(&self, statements: impl Iterator<Item = Node<'a>>, scope: Node<'a>) -> Option<Liveness> {
        let mut may_jump = false;
        for statement in statements {
            if self.is_read_in(statement, scope) {
                return Some(Liveness::Needed);
            } else if !may_jump && self.is_replaced_by(statement, scope) {
                return Some(Liveness::Dead);
            }
            may_jump |= descendants(statement).any(|it| matches!(it.kind(), "break_statement" | "continue_statement"));
        }
        None
    }

    /// Whether the next turn of a loop reads the value that the last one left.
    fn is_read_by_next_turn(&self, repeated: Node<'a>, scope: Node<'a>) -> bool {
        let field = |name| repeated.child_by_field_name(name);
        let is_its_target = field("left").is_some_and(|left| self.mentions(left).any(is_bound));
        let body = std::iter::successors(field("body").and_then(|it| it.named_child(0)), Node::next_named_sibling);
        field("condition").is_some_and(|condition| self.is_read_in(condition, scope))
            || !is_its_target && self.fate_in(body, scope) == Some(Liveness::Needed)
    }
}

fn scope_of(statement: Node) -> Option<Node> {
    ancestors(statement).skip(1).find(|&node| is_scope(node))
}

/// The liveness of the value that `name` has when the statement at `row` begins.
pub fn of(python: &Python, row: usize, name: &str) -> Liveness {
    let variable = Variable { python, name };
    let found = python.statement_at(row).and_then(|statement| Some((statement, scope_of(statement)?)));
    let Some((statement, scope)) =
        found.filter(|&(_, scope)| !scope.has_error() && variable.uses(scope, scope).next().is_some())
    else {
        return Liveness::Unknown;
    };
    // An inner function may be called at any time.
    let is_captured = variable.uses(scope, scope).any(|(_, is_inner)| is_inner);
    let around = || ancestors(statement).take_while(|&node| node != scope);
    let handlers = around().filter(|it| it.kind() == "try_statement").flat_map(|it| descendants(it));
    let mut handlers = handlers.filter(|it| matches!(it.kind(), "except_clause" | "finally_clause"));
    if is_captured || handlers.any(|handler| variable.is_read_in(handler, scope)) {
        return Liveness::Needed;
    }
    for node in around() {
        if node != statement && is_loop(node) && variable.is_read_by_next_turn(node, scope) {
            return Liveness::Needed;
        }
        let first = if node == statement { Some(node) } else { node.next_named_sibling() };
        if let Some(fate) = variable.fate_in(std::iter::successors(first, Node::next_named_sibling), scope) {
            return fate;
        }
    }
    Liveness::Dead
}

/// The index of the last line before the statement at `row` that names the variable.
pub fn last_mention(python: &Python, row: usize, name: &str) -> Option<usize> {
    let (variable, statement) = (Variable { python, name }, python.statement_at(row)?);
    let scope = scope_of(statement)?;
    let earlier =
        variable.uses(scope, scope).map(|(it, _)| it).take_while(|it| it.start_byte() < statement.start_byte());
    let last = earlier.filter(|&it| !is_deleted(it)).last()?;
    // A `del` must follow the whole loop that the last use is in, unless the failing line is in that loop too.
    let is_over = |node: &Node| node.end_byte() <= statement.start_byte();
    let whole =
        ancestors(last).take_while(is_over).filter(|&node| is_loop(node) || node.kind() == "expression_statement");
    Some(whole.last().unwrap_or(last).end_position().row)
}

#[cfg(test)]
mod tests {
    use super::{Liveness, Python, last_mention, of};

    /// `ask` gets the line that has `fail`.
    fn at_failure<T>(source: &str, ask: fn(&Python, usize, &str) -> T) -> Option<T> {
        let row = source.split('|').position(|line| line.contains("fail"))?;
        Some(ask(&Python::parse(source.replace('|', "\n"))?, row, "x"))
    }

    #[test]
    fn a_variable_is_dead_if_nothing_can_use_it_again() {
        for source in [
            "x = load()|use(x)|for step in steps:|  fail()  # x",
            "for trial in trials:|  x = fail()|  use(x)",
            "for trial in trials:|  fail()|  x = new()|  use(x)",
            "def f(x):|  use(x)|x = load()|fail()",
            "def main():|  x = load()|  fail()|def other():|  use(x)",
            "x = load()|fail()|print('x is gone', y.x, f(x=1))",
            "x = load()|if done:|  del x|fail()",
            "for trial in trials:|  with mode():|    x = fail()|  use(x)",
        ] {
            assert_eq!(at_failure(source, of), Some(Liveness::Dead), "{source}");
        }
    }

    #[test]
    fn a_later_use_a_branch_a_loop_or_a_function_keeps_it_needed() {
        for source in [
            "x = load()|fail()|use(x)",
            "x = load()|fail()|print(f'{x}')",
            "x = load()|fail()|if restart:|  x = new()|x.step()",
            "x = load()|for step in steps:|  use(x)|  fail()",
            "x = load()|while x.runs():|  fail()",
            "x = load()|for step in steps:|  fail()|  if done: break|  x = new()|use(x)",
            "x = load()|def f():|  use(x)|fail()",
            "x = load()|y = f(x,|      fail())",
            "x = load()|x = fail(x)",
            "x = load()|try:|  x = fail()|finally:|  use(x)",
            "x = load()|fail()|x += 1",
        ] {
            assert_eq!(at_failure(source, of), Some(Liveness::Needed), "{source}");
        }
    }

    #[test]
    fn nothing_is_said_of_a_name_or_a_syntax_that_is_not_understood() {
        for source in ["fail()", "x = load()|fail()|def (:"] {
            assert_eq!(at_failure(source, of), Some(Liveness::Unknown), "{source}");
        }
    }

    #[test]
    fn a_variable_is_released_after_the_loop_that_last_used_it() {
        assert_eq!(at_failure("x = new()|for a in b:|  x.step()|  log()|fail()", last_mention), Some(Some(3)));
        assert_eq!(at_failure("for a in b:|  x = new()|  use(x)|  fail()", last_mention), Some(Some(2)));
    }
}
