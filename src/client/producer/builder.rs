//! Puts a producer together.

use std::sync::Arc;

use super::{
    Interceptor, Partitioner, Producer, accumulator::Accumulator, interceptor, outcome::Observer,
    sender, settings::Settings,
};
use crate::client::{Config, Error, Serializer, driver::Driver};

/// A producer with serializers, interceptors or a partitioner of the application's own.
///
/// ```no_run
/// use bobbin::client::{Config, Verbatim, producer::{Builder, Record}};
///
/// let json = |sizes: &[u32], out: &mut Vec<u8>| serde_json::to_writer(out, sizes);
/// let producer = Builder::<str, [u32]>::new(Verbatim, json)
///     .build(&Config::new("localhost:9092"))?;
/// producer.send(Record::to("orders").key("customer-7").value(&[3, 5]))?.wait()?;
/// # Ok::<(), bobbin::client::Error>(())
/// ```
pub struct Builder<K: ?Sized = [u8], V: ?Sized = [u8]> {
    key_serializer: Box<dyn Serializer<K>>,
    value_serializer: Box<dyn Serializer<V>>,
    interceptors: Vec<Box<dyn Interceptor<K, V>>>,
    partitioner: Option<Box<dyn Partitioner>>,
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Builder<K, V> {
    /// With these serializers for keys and values.
    pub fn new(key: impl Serializer<K>, value: impl Serializer<V>) -> Self {
        Self {
            key_serializer: Box::new(key),
            value_serializer: Box::new(value),
            interceptors: Vec::new(),
            partitioner: None,
        }
    }

    /// Adds one to the end of the chain.
    pub fn interceptor(mut self, interceptor: impl Interceptor<K, V>) -> Self {
        self.interceptors.push(Box::new(interceptor));
        self
    }

    /// Replaces the built-in choice of a partition.
    pub fn partitioner(mut self, partitioner: impl Partitioner) -> Self {
        self.partitioner = Some(Box::new(partitioner));
        self
    }

    /// Checks the settings and starts the producer's thread. It connects when it first needs to.
    pub fn build(self, config: &Config) -> Result<Producer<K, V>, Error> {
        let settings = Settings::read(config)?;
        let driver = Driver::start("producer", config)?;
        let interceptors: Arc<[_]> = self.interceptors.into();
        let chain = interceptors.clone();
        let observer: Box<Observer> =
            Box::new(move |topic, outcome| interceptor::on_acknowledgement(&chain, topic, outcome));
        let observer = (!interceptors.is_empty()).then_some(observer);
        let shared = Arc::new(Accumulator::new(settings, self.partitioner, observer));
        let for_sender = shared.clone();
        drop(driver.run(|cluster| sender::run(cluster, for_sender)));
        Ok(Producer {
            key_serializer: self.key_serializer,
            value_serializer: self.value_serializer,
            interceptors,
            shared,
            calls: Arc::default(),
            closing: Arc::default(),
            driver,
        })
    }
}
