//! The world behaves as the real one does, seen through `runtime/`.

use std::cell::Cell;
use std::io::ErrorKind;
use std::rc::Rc;
use std::time::Duration;

use super::net::{self, Path, Port};
use super::{Host, Process, run, sleep};
use crate::runtime::{self, unpinned};

const SERVER: Host = Host(1);
const PORT: u16 = 7;
const LONG: Duration = Duration::from_secs(60);

/// Echoes, and counts the bytes.
async fn start_server() -> (Process, Rc<Cell<usize>>) {
    let (process, count) = (Process::start(SERVER), Rc::new(Cell::new(0)));
    let counted = count.clone();
    process.spawn(async move {
        let port = runtime::Port::Simulated(Port::bind(PORT));
        let (listener, pool) = (runtime::Listener::new(port).unwrap(), runtime::Pool::new(0));
        let (socket, _) = listener.accept().await.unwrap();
        while let (Ok(length @ 1..), bytes) = socket.receive(pool.take(1), 100, true).await {
            counted.update(|count| count + length);
            drop(socket.send(bytes.to_vec()).await);
        }
    });
    sleep(LONG).await;
    (process, count)
}

async fn connect() -> std::io::Result<unpinned::Stream> {
    unpinned::connect(&SERVER.to_string(), PORT).await
}

/// How many bytes come within a minute.
async fn hear(stream: &mut unpinned::Stream) -> Option<Result<usize, ErrorKind>> {
    let read = unpinned::timeout(LONG, stream.reader.read(&mut [0; 100])).await;
    read.map(|read| read.map_err(|error| error.kind()))
}

#[test]
fn a_cut_path_delivers_late_although_the_sender_has_left() {
    run(1, async {
        let ((_, count), mut stream) = (start_server().await, connect().await.unwrap());
        let (from, to, port) = (Host::OUTSIDE, SERVER, None);
        net::cut(Path { from, to, port });
        stream.writer.write_all(b"late").await.unwrap();
        assert_eq!(hear(&mut stream).await, None);
        drop(stream);
        assert_eq!(count.get(), 0);
        net::mend_all();
        sleep(LONG).await;
        assert_eq!(count.get(), 4);
    });
}

#[test]
fn a_paused_process_answers_when_it_resumes_and_a_killed_one_refuses() {
    run(2, async {
        let (server, _) = start_server().await;
        server.pause();
        let mut stream = connect().await.unwrap();
        stream.writer.write_all(b"ping").await.unwrap();
        assert_eq!(hear(&mut stream).await, None);
        server.resume();
        assert_eq!(hear(&mut stream).await, Some(Ok(4)));
        server.kill();
        assert_eq!(hear(&mut stream).await, Some(Ok(0)));
        let refusal = connect().await.err().unwrap();
        assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused);
    });
}

#[test]
fn a_loss_of_power_is_noticed_only_by_sending_to_the_restarted_host() {
    run(3, async {
        let ((server, _), mut stream) = (start_server().await, connect().await.unwrap());
        SERVER.set_power(false);
        server.kill();
        assert!(unpinned::timeout(LONG, connect()).await.is_none());
        SERVER.set_power(true);
        assert_eq!(hear(&mut stream).await, None);
        stream.writer.write_all(b"ping").await.unwrap();
        assert_eq!(
            hear(&mut stream).await,
            Some(Err(ErrorKind::ConnectionReset))
        );
    });
}
