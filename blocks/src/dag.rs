//! Names that depend on each other, in no cycle: pipes on their `needs`, layers on what they use.

use std::collections::BTreeMap;

use petgraph::algo::{astar, has_path_connecting};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::Dfs;
use pipe_engine::config::{ConfigError, settings};

/// An edge leads from a name to one that it depends on.
pub struct Dag {
    graph: DiGraph<String, ()>,
    nodes: BTreeMap<String, NodeIndex>,
}

impl Dag {
    /// `noun` is what a name stands for, and `key` the setting that lists its dependencies.
    pub fn new<'a>(
        items: impl Iterator<Item = (&'a str, &'a [String])> + Clone,
        noun: &str,
        key: &str,
    ) -> Result<Self, ConfigError> {
        let mut graph = DiGraph::new();
        let nodes = items.clone().map(|(name, _)| (name.to_owned(), graph.add_node(name.to_owned()))).collect();
        let mut dag = Self { graph, nodes };
        for ((name, needs), from) in items.zip(dag.graph.node_indices()) {
            for (index, need) in needs.iter().enumerate() {
                dag.join(from, need, noun)
                    .map_err(|cause| ConfigError::at("", cause).under(index).under(key).under(name))?;
            }
        }
        Ok(dag)
    }

    fn join(&mut self, from: NodeIndex, need: &str, noun: &str) -> Result<(), String> {
        let to = *self
            .nodes
            .get(need)
            .ok_or_else(|| settings::unknown(noun, need, self.nodes.keys().map(String::as_str)))?;
        if let Some((_, way_back)) = astar(&self.graph, to, |node| node == from, |_| 1, |_| 0) {
            let names: Vec<&str> = [from].into_iter().chain(way_back).map(|node| self.graph[node].as_str()).collect();
            return Err(format!("the {noun}s depend on each other in a cycle: {}", names.join(" -> ")));
        }
        self.graph.update_edge(from, to, ());
        Ok(())
    }

    /// Whether `from` is `to`, or depends on it directly or through others.
    pub fn reaches(&self, from: &str, to: &str) -> bool {
        let ends = self.nodes.get(from).zip(self.nodes.get(to));
        ends.is_some_and(|(from, to)| has_path_connecting(&self.graph, *from, *to, None))
    }

    /// Each name after all that it depends on: by how many those are, then by name.
    pub fn order(&self) -> Vec<&str> {
        let mut nodes: Vec<NodeIndex> = self.nodes.values().copied().collect();
        nodes.sort_by_cached_key(|node| {
            let mut search = Dfs::new(&self.graph, *node);
            std::iter::from_fn(|| search.next(&self.graph)).count()
        });
        nodes.into_iter().map(|node| self.graph[node].as_str()).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn dag(items: &BTreeMap<String, Vec<String>>) -> Result<Dag, ConfigError> {
        Dag::new(items.iter().map(|(name, needs)| (name.as_str(), &needs[..])), "pipe", "needs")
    }

    #[test]
    fn a_cycle_is_named_in_full() {
        let items = [("a", "b"), ("b", "c"), ("c", "a")].map(|(name, need)| (name.to_owned(), vec![need.to_owned()]));
        let error = dag(&items.into()).err().unwrap();
        assert_eq!(error.to_string(), "c.needs.0: the pipes depend on each other in a cycle: c -> a -> b -> c");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_graph_is_ordered_exactly_where_it_has_no_cycle(edges in prop::collection::vec((0..6u8, 0..6u8), 0..8)) {
            let needs = |node| edges.iter().filter(|edge| edge.0 == node).map(|edge| edge.1.to_string()).collect();
            let items = (0..6).map(|node| (node.to_string(), needs(node))).collect();
            let built = dag(&items);
            prop_assert_eq!(built.is_err(), petgraph::algo::is_cyclic_directed(&DiGraph::<(), (), u8>::from_edges(&edges)));
            if let Ok(dag) = built {
                let place = |node: u8| dag.order().iter().position(|name| *name == node.to_string());
                prop_assert!(edges.iter().all(|(from, to)| place(*to) < place(*from)));
            }
        }
    }
}
