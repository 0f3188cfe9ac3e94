//! A clock for each of any number of clusters.
//!
//! Copies share their nodes, and a join visits only those that differ. So a chain of clusters, each of
//! which learns all that the one before it knew, does not take quadratic time.

use std::sync::Arc;

use super::Clock;

const BITS: u32 = 3;
const WIDTH: usize = 1 << BITS;

#[derive(Clone, Default)]
pub(super) struct Trie(Option<Arc<Node>>);

enum Node {
    Leaf(u64, Clock),
    Branch([Trie; WIDTH]),
}

/// By identity, which never takes different tries for equal.
impl PartialEq for Trie {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

impl Trie {
    pub fn of(cluster: u64, clock: Clock) -> Self {
        Self(Some(Arc::new(Node::Leaf(cluster, clock))))
    }

    pub fn get(&self, cluster: u64) -> &Clock {
        let (mut trie, mut depth) = (self, 0);
        loop {
            match trie.0.as_deref() {
                Some(Node::Branch(children)) => trie = &children[digit(cluster, depth)],
                Some(Node::Leaf(key, clock)) if *key == cluster => return clock,
                _ => return const { &Clock::EMPTY },
            }
            depth += 1;
        }
    }

    pub fn join(&mut self, other: &Self) {
        *self = self.joined(other, 0);
    }

    fn joined(&self, other: &Self, depth: u32) -> Self {
        let (Some(ours), Some(theirs)) = (&self.0, &other.0) else {
            return Self(self.0.clone().or_else(|| other.0.clone()));
        };
        if self == other {
            return self.clone();
        }
        let node = match (&**ours, &**theirs) {
            (Node::Leaf(cluster, a), Node::Leaf(same, b)) if cluster == same => {
                let mut clock = a.clone();
                clock.join(b);
                Node::Leaf(*cluster, clock)
            }
            _ => {
                let (a, b) = (self.children(depth), other.children(depth));
                Node::Branch(std::array::from_fn(|index| a[index].joined(&b[index], depth + 1)))
            }
        };
        let reusable = [other, self].into_iter().find(|trie| trie.is(&node));
        reusable.cloned().unwrap_or_else(|| Self(Some(Arc::new(node))))
    }

    fn children(&self, depth: u32) -> [Self; WIDTH] {
        std::array::from_fn(|index| match self.0.as_deref() {
            Some(Node::Branch(children)) => children[index].clone(),
            Some(Node::Leaf(cluster, _)) if digit(*cluster, depth) == index => self.clone(),
            _ => Self(None),
        })
    }

    fn is(&self, node: &Node) -> bool {
        match (self.0.as_deref(), node) {
            (Some(Node::Leaf(_, a)), Node::Leaf(_, b)) => a == b,
            (Some(Node::Branch(a)), Node::Branch(b)) => a == b,
            _ => false,
        }
    }
}

fn digit(cluster: u64, depth: u32) -> usize {
    (cluster >> (BITS * depth)) as usize % WIDTH
}
