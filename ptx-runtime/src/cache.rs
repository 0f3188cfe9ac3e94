//! The kernels that a device keeps, by the function that made them and its argument.

use crate::lock;
use crate::module::Module;
use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

/// Empty until a load has succeeded.
type Slot = Arc<Mutex<Option<Arc<Module>>>>;

/// Holds a `HashMap<K, Slot>` for each function type and its key type `K`.
#[derive(Default)]
pub(crate) struct Cache(Mutex<HashMap<TypeId, Box<dyn Any + Send>>>);

impl Cache {
    pub fn slot<F: 'static, K: Clone + Eq + Hash + Send + 'static>(&self, key: &K) -> Slot {
        let mut tables = lock(&self.0);
        let table = tables.entry(TypeId::of::<(F, K)>());
        let table = table.or_insert_with(|| Box::new(HashMap::<K, Slot>::new()));
        let table: &mut HashMap<K, Slot> = table.downcast_mut().expect("its id includes `K`");
        Arc::clone(table.entry(key.clone()).or_default())
    }
}
