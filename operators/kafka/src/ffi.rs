//! The librdkafka calls that the rdkafka crate does not wrap: topic ids (KIP-516) and leader epochs (KIP-320).
#![allow(unsafe_code, reason = "these functions exist only in the C API")]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::time::Duration;

use rdkafka::client::{Client, ClientContext};
use rdkafka::message::BorrowedMessage;
use rdkafka::{TopicPartitionList, bindings};

pub fn get_leader_epoch(message: &BorrowedMessage) -> Option<i32> {
    // SAFETY: the pointer is to a fetched message, which `message` keeps alive.
    Some(unsafe { bindings::rd_kafka_message_leader_epoch(message.ptr()) }).filter(|epoch| *epoch >= 0)
}

/// Sets the leader epoch of the list's first element, so that librdkafka checks its offset for truncation.
pub fn set_leader_epoch(list: &mut TopicPartitionList, epoch: i32) {
    assert!(list.count() > 0, "the list is empty");
    // SAFETY: the list is borrowed exclusively, and `elems` points to its first element.
    unsafe { bindings::rd_kafka_topic_partition_set_leader_epoch((*list.ptr()).elems, epoch) }
}

/// The id of each of `topics` that the broker describes within `timeout`. It is zero before Kafka 2.8.
pub fn fetch_topic_ids(
    client: &Client<impl ClientContext>,
    broker_id: i32,
    topics: &[&str],
    timeout: Duration,
) -> BTreeMap<String, u128> {
    let names: Vec<_> = topics.iter().filter_map(|topic| CString::new(*topic).ok()).collect();
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let (mut ids, timeout_ms) = (BTreeMap::new(), timeout.as_millis() as i32);
    // SAFETY: `client` and `names` outlive the calls, and the request copies the collection and the options. The
    // descriptions belong to the event, and are read before it is destroyed. Each handle is destroyed once.
    unsafe {
        let handle = client.native_ptr();
        let collection = bindings::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let options = bindings::rd_kafka_AdminOptions_new(handle, bindings::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
        bindings::rd_kafka_AdminOptions_set_request_timeout(options, timeout_ms, std::ptr::null_mut(), 0);
        bindings::rd_kafka_AdminOptions_set_broker(options, broker_id, std::ptr::null_mut(), 0);
        let queue = bindings::rd_kafka_queue_new(handle);
        bindings::rd_kafka_DescribeTopics(handle, collection, options, queue);
        // The request's own timeout always produces an event.
        let event = bindings::rd_kafka_queue_poll(queue, -1);
        if !event.is_null() {
            if bindings::rd_kafka_event_error(event) == bindings::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR {
                let (result, mut count) = (bindings::rd_kafka_event_DescribeTopics_result(event), 0);
                let descriptions = bindings::rd_kafka_DescribeTopics_result_topics(result, &mut count);
                for description in (0..count).map(|index| *descriptions.add(index)) {
                    if bindings::rd_kafka_TopicDescription_error(description).is_null() {
                        let name = CStr::from_ptr(bindings::rd_kafka_TopicDescription_name(description));
                        let uuid = bindings::rd_kafka_TopicDescription_topic_id(description);
                        let high = bindings::rd_kafka_Uuid_most_significant_bits(uuid) as u64;
                        let low = bindings::rd_kafka_Uuid_least_significant_bits(uuid) as u64;
                        ids.insert(name.to_string_lossy().into_owned(), u128::from(high) << 64 | u128::from(low));
                    }
                }
            }
            bindings::rd_kafka_event_destroy(event);
        }
        bindings::rd_kafka_queue_destroy(queue);
        bindings::rd_kafka_AdminOptions_destroy(options);
        bindings::rd_kafka_TopicCollection_destroy(collection);
    }
    ids
}
