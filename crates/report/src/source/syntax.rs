//! One parsed Python file, and searches in its tree.

use tree_sitter::{Node, Parser, Tree};

/// Longer files are not parsed: that takes about 0.1 s per MiB, and no hand-written file is so long.
const MAX_BYTES: usize = 2 << 20;
const STORING_METHODS: [&str; 9] =
    ["append", "appendleft", "extend", "add", "put", "put_nowait", "insert", "setdefault", "update"];

const HOST_CALLS: [&str; 5] = ["item", "float", "numpy", "tolist", "asnumpy"];

pub struct Python {
    text: String,
    tree: Tree,
}

/// `node` and all inside it, in the order of the text. No recursion, since an expression may nest without limit.
pub fn descendants(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let (mut cursor, mut is_done) = (node.walk(), false);
    std::iter::from_fn(move || {
        let current = (!is_done).then(|| cursor.node())?;
        if !cursor.goto_first_child() {
            while !is_done && !cursor.goto_next_sibling() {
                is_done = !cursor.goto_parent();
            }
        }
        Some(current)
    })
}

/// `node` and all around it, innermost first.
pub fn ancestors(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::successors(Some(node), Node::parent)
}

pub fn is_loop(node: Node) -> bool {
    matches!(node.kind(), "for_statement" | "while_statement")
}

impl Python {
    pub fn parse(text: String) -> Option<Self> {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_python::LANGUAGE.into()).ok().filter(|()| text.len() <= MAX_BYTES)?;
        Some(Self { tree: parser.parse(&text, None)?, text })
    }

    pub fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    pub fn text_of(&self, node: Node) -> &str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    /// The innermost statement that a line is a part of.
    pub fn statement_at(&self, row: usize) -> Option<Node<'_>> {
        let column = self.text.lines().nth(row)?.find(|c: char| !c.is_whitespace())?;
        let point = tree_sitter::Point { row, column };
        let first = self.root().descendant_for_point_range(point, point)?;
        let statement =
            ancestors(first).find(|node| node.parent().is_some_and(|it| matches!(it.kind(), "block" | "module")))?;
        // In `for x in xs: f(x)`, the work is in the body.
        let is_on_this_line = |node: &Node| node.kind() == "block" && node.start_position().row == row;
        let body = statement.children(&mut statement.walk()).find(is_on_this_line);
        Some(body.and_then(|body| body.named_child(0)).unwrap_or(statement))
    }

    /// The innermost loop or function around a line.
    pub fn repeated_around(&self, row: usize) -> Option<Node<'_>> {
        ancestors(self.statement_at(row)?).find(|&node| is_loop(node) || node.kind() == "function_definition")
    }

    /// The last name in `a`, `a.b` or `a.b[0]`.
    fn last_name(&self, mut node: Node) -> Option<&str> {
        loop {
            node = match node.kind() {
                "identifier" => return Some(self.text_of(node)),
                "attribute" => node.child_by_field_name("attribute")?,
                "subscript" => node.child_by_field_name("value")?,
                _ => return None,
            };
        }
    }

    fn called_name(&self, node: Node) -> Option<&str> {
        self.last_name(node.child_by_field_name("function").filter(|_| node.kind() == "call")?)
    }

    pub fn calls_in<'a>(&'a self, around: Node<'a>, names: &'a [&str]) -> impl Iterator<Item = Node<'a>> {
        descendants(around).filter(|&node| self.called_name(node).is_some_and(|name| names.contains(&name)))
    }

    fn mentions(&self, node: Node, name: &str) -> bool {
        descendants(node).any(|it| it.kind() == "identifier" && self.text_of(it) == name)
    }

    fn is_store(&self, node: Node, name: &str) -> Option<bool> {
        let is_it = |target: Node| self.last_name(target) == Some(name);
        let left = || node.child_by_field_name("left");
        Some(match node.kind() {
            "call" => {
                let receiver = node.child_by_field_name("function")?.child_by_field_name("object")?;
                // `groups.setdefault(key, []).append(x)` is found through its inner call.
                STORING_METHODS.contains(&self.called_name(node)?) && is_it(receiver)
            }
            "decorator" => {
                let function = node.parent()?.child_by_field_name("definition")?.child_by_field_name("name")?;
                is_it(function) && ["cache", "lru_cache"].iter().any(|cache| self.mentions(node, cache))
            }
            "augmented_assignment" => is_it(left()?),
            "assignment" if left()?.kind() == "subscript" => is_it(left()?),
            "assignment" => self.mentions(left()?, name) && self.mentions(node.child_by_field_name("right")?, name),
            _ => false,
        })
    }

    /// Each expression that adds to the container `name`, makes its next value from its last, or gives a function of that
    /// name a cache.
    pub fn stores_into<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Node<'a>> {
        descendants(self.root()).filter(move |&node| self.is_store(node, name) == Some(true))
    }

    /// Whether a store's value comes from a call that takes it off the card.
    pub fn stores_on_the_host(&self, store: Node) -> bool {
        let value =
            store.child_by_field_name("right").or_else(|| store.child_by_field_name("arguments")?.named_child(0));
        value.and_then(|it| self.called_name(it)).is_some_and(|name| HOST_CALLS.contains(&name))
    }

    pub fn has_comprehension_at(&self, row: usize) -> bool {
        let is_one = |it: Node| {
            it.kind().ends_with("_comprehension") && (it.start_position().row..=it.end_position().row).contains(&row)
        };
        self.statement_at(row).is_some_and(|statement| descendants(statement).any(is_one))
    }

    /// Each assignment such as `x[:, 1] = f(x[:, 0])`, which writes to a slice of what it reads.
    pub fn writes_to_own_slices(&self) -> impl Iterator<Item = Node<'_>> {
        let is_one = |node: Node| {
            let left = node.child_by_field_name("left").filter(|_| node.kind().ends_with("assignment"))?;
            let is_slice = left.kind() == "subscript" && descendants(left).any(|it| it.kind() == "slice");
            Some(is_slice && self.mentions(node.child_by_field_name("right")?, self.last_name(left)?))
        };
        descendants(self.root()).filter(move |&node| is_one(node) == Some(true))
    }

    /// The names of the functions that a node lies in, innermost first.
    pub fn functions_around<'a>(&'a self, node: Node<'a>) -> impl Iterator<Item = &'a str> {
        let functions = ancestors(node).filter(|it| it.kind() == "function_definition");
        functions.filter_map(|it| Some(self.text_of(it.child_by_field_name("name")?)))
    }

    /// Whether a node lies in a function that this file passes to a `register_*_hook` method.
    pub fn is_in_hook(&self, node: Node) -> bool {
        let registers = |node: &Node| self.called_name(*node).is_some_and(|name| name.ends_with("_hook"));
        let names: Vec<_> = self.functions_around(node).collect();
        let passes_one = |call: Node| {
            call.child_by_field_name("arguments").is_some_and(|it| names.iter().any(|name| self.mentions(it, name)))
        };
        ancestors(node).any(|it| registers(&it)) || descendants(self.root()).filter(registers).any(passes_one)
    }
}

#[cfg(test)]
mod tests {
    use super::Python;

    fn stores(source: &str) -> bool {
        Python::parse(source.into()).is_some_and(|python| python.stores_into("x").next().is_some())
    }

    #[test]
    fn stores_are_told_from_other_mentions() {
        for line in [
            "x.append(y)",
            "a[k] = self.x[i] = y",
            "x[k[0]].append(y)",
            "x += y",
            "y, x = rnn(a, x)",
            "@functools.cache\ndef x(): pass",
        ] {
            assert!(stores(line), "{line}");
        }
        for line in ["x = []", "xs.append(y)", "x.pop()", "f(x=x)", "y = 1  # x += 1", "'''\nx.append(0)\n'''"] {
            assert!(!stores(line), "{line}");
        }
    }
}
