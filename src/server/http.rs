//! `/metrics` and `/ready`, served from a thread of their own.
//!
//! Each connection is a task that answers one request. Their number, size and age are all
//! limited, so no client of this port can hold up another or take much from the broker.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use futures_lite::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::metrics::Exporter;

/// One more connection closes the oldest, so idle ones cannot keep a probe out.
const MAX_CONNECTIONS: usize = 64;
/// A connection is closed at this age, answered or not.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(10);
/// A request whose line and headers are longer gets status 431.
const MAX_HEAD_BYTES: usize = 16 << 10;
/// A request with more headers gets status 431.
const MAX_HEADERS: usize = 100;
/// `accept` fails at once for as long as the process has no file descriptor left.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Serves until it is dropped.
#[must_use = "dropping the server stops it"]
pub struct HttpServer {
    running: Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>,
}

impl HttpServer {
    /// `ready` says why the node is not ready, if it is not. It must not block.
    pub fn start(
        listener: std::net::TcpListener,
        metrics: Exporter,
        ready: impl Fn() -> Result<(), String> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        listener.set_nonblocking(true)?;
        let listener = {
            let _context = runtime.enter();
            TcpListener::from_std(listener)?
        };
        let pages = Arc::new(Pages {
            metrics,
            ready: Box::new(ready),
        });
        let (stop, stopped) = oneshot::channel();
        let stopped = async { stopped.await.unwrap_or(()) };
        let thread = thread::Builder::new()
            .name("http".into())
            .spawn(move || runtime.block_on(stopped.or(accept(listener, pages))))?;
        Ok(Self {
            running: Some((stop, thread)),
        })
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic on the thread has been reported there.
            let _ = thread.join();
        }
    }
}

async fn accept(listener: TcpListener, pages: Arc<Pages>) {
    let mut connections: VecDeque<JoinHandle<_>> = VecDeque::new();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::debug!(%error, "cannot accept an HTTP connection");
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                continue;
            }
        };
        connections.retain(|task| !task.is_finished());
        if connections.len() == MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        let exchange = tokio::time::timeout(MAX_CONNECTION_AGE, answer(stream, pages.clone()));
        connections.push_back(tokio::spawn(exchange));
        // A request that has arrived is answered before a burst of connections can push it out.
        tokio::task::yield_now().await;
    }
}

async fn answer(mut stream: TcpStream, pages: Arc<Pages>) -> io::Result<()> {
    let mut head = vec![0; MAX_HEAD_BYTES];
    let mut filled = 0;
    let reply = loop {
        match stream.read(&mut head[filled..]).await? {
            0 => return Ok(()),
            read => filled += read,
        }
        if let Some(reply) = pages.reply_to(&head[..filled]) {
            break reply;
        }
    };
    stream.write_all(reply.as_bytes()).await?;
    stream.shutdown().await?;
    // Closing with unread bytes would reset the connection, and the client could lose the reply.
    while stream.read(&mut head).await? > 0 {}
    Ok(())
}

struct Pages {
    metrics: Exporter,
    ready: Box<dyn Fn() -> Result<(), String> + Send + Sync>,
}

impl Pages {
    /// `None` while the request is incomplete.
    fn reply_to(&self, head: &[u8]) -> Option<String> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let reply = match request.parse(head) {
            Ok(httparse::Status::Complete(_)) => self.page(request.method?, request.path?),
            Ok(httparse::Status::Partial) if head.len() < MAX_HEAD_BYTES => return None,
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => Reply::text(
                "431 Request Header Fields Too Large",
                "the request is too large",
            ),
            Err(_) => Reply::text("400 Bad Request", "this port serves HTTP/1.1"),
        };
        let Reply {
            status,
            content_type,
            body,
        } = reply;
        Some(format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
             Allow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
            body.len(),
            if request.method == Some("HEAD") {
                ""
            } else {
                &body
            },
        ))
    }

    fn page(&self, method: &str, target: &str) -> Reply {
        let path = target.split_once('?').map_or(target, |(path, _)| path);
        match (method, path) {
            ("GET" | "HEAD", "/metrics") => Reply {
                status: "200 OK",
                content_type: Exporter::CONTENT_TYPE,
                body: self.metrics.render(),
            },
            ("GET" | "HEAD", "/ready") => match (self.ready)() {
                Ok(()) => Reply::text("200 OK", "ready"),
                Err(reason) => Reply::text("503 Service Unavailable", &reason),
            },
            (_, "/metrics" | "/ready") => Reply::text("405 Method Not Allowed", "use GET"),
            _ => Reply::text("404 Not Found", "the pages are /metrics and /ready"),
        }
    }
}

struct Reply {
    status: &'static str,
    content_type: &'static str,
    body: String,
}

impl Reply {
    fn text(status: &'static str, line: &str) -> Self {
        Self {
            status,
            content_type: "text/plain; charset=utf-8",
            body: format!("{line}\n"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{SocketAddr, TcpListener, TcpStream};
    use std::sync::Mutex;

    use super::*;
    use crate::metrics::CoreMetrics;

    struct Node {
        address: SocketAddr,
        core: Arc<CoreMetrics>,
        readiness: Arc<Mutex<Result<(), String>>>,
        server: HttpServer,
    }

    impl Node {
        fn start() -> Self {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let core = Arc::new(CoreMetrics::new(&["Produce"]));
            let readiness = Arc::new(Mutex::new(Ok(())));
            let shared = readiness.clone();
            let ready = move || shared.lock().unwrap().clone();
            Self {
                address: listener.local_addr().unwrap(),
                server: HttpServer::start(listener, Exporter::new(vec![core.clone()]), ready)
                    .unwrap(),
                core,
                readiness,
            }
        }

        fn send(&self, bytes: &str) -> TcpStream {
            let mut stream = TcpStream::connect(self.address).unwrap();
            stream.write_all(bytes.as_bytes()).unwrap();
            stream
        }

        fn ask(&self, line: &str) -> String {
            read_all(self.send(&format!("{line} HTTP/1.1\r\nHost: node\r\n\r\n")))
        }
    }

    fn read_all(mut stream: TcpStream) -> String {
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    fn status(reply: &str) -> &str {
        reply.split(' ').nth(1).unwrap()
    }

    #[test]
    fn metrics_show_what_a_core_recorded() {
        let node = Node::start();
        node.core.messages_in.add(42);
        let reply = node.ask("GET /metrics?any=query");
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        assert_eq!(status(head), "200");
        assert!(head.contains(&format!("Content-Length: {}\r\n", body.len())));
        assert!(body.contains("bobbin_messages_in_total{core=\"0\"} 42\n"));
        assert_eq!(node.ask("HEAD /metrics"), format!("{head}\r\n\r\n"));
    }

    #[test]
    fn ready_follows_the_node_and_gives_its_reason() {
        let node = Node::start();
        assert_eq!(status(&node.ask("GET /ready")), "200");
        *node.readiness.lock().unwrap() = Err("replaying the journal".into());
        let reply = node.ask("GET /ready");
        assert_eq!(status(&reply), "503");
        assert!(reply.ends_with("\r\n\r\nreplaying the journal\n"));
    }

    #[test]
    fn other_paths_methods_and_protocols_are_turned_away() {
        let node = Node::start();
        assert_eq!(status(&node.ask("GET /")), "404");
        assert_eq!(status(&node.ask("POST /ready")), "405");
        assert_eq!(status(&read_all(node.send("\0\0\0\x0a\0\x12\0\0"))), "400");
        let long = format!("GET /{}", "a".repeat(2 * MAX_HEAD_BYTES));
        assert_eq!(status(&node.ask(&long)), "431");
        assert_eq!(status(&node.ask("GET /ready")), "200");
    }

    #[test]
    fn a_slow_request_holds_up_no_other_and_is_still_answered() {
        let node = Node::start();
        let mut slow = node.send("GET /rea");
        assert_eq!(status(&node.ask("GET /ready")), "200");
        slow.write_all(b"dy HTTP/1.0\r\n\r\n").unwrap();
        assert_eq!(status(&read_all(slow)), "200");
    }

    #[test]
    fn at_the_connection_limit_the_oldest_gives_way() {
        let node = Node::start();
        let mut idle: Vec<_> = (0..MAX_CONNECTIONS).map(|_| node.send("")).collect();
        assert_eq!(status(&node.ask("GET /ready")), "200");
        assert_eq!(read_all(idle.remove(0)), "");
        // So it was not age that closed the first.
        idle[0].write_all(b"GET /ready HTTP/1.0\r\n\r\n").unwrap();
        assert_eq!(status(&read_all(idle.remove(0))), "200");
    }

    #[test]
    fn dropping_the_server_closes_its_connections() {
        let node = Node::start();
        let mut idle = node.send("");
        assert_eq!(status(&node.ask("GET /ready")), "200");
        drop(node.server);
        idle.set_read_timeout(Some(MAX_CONNECTION_AGE / 2)).unwrap();
        assert_eq!(idle.read(&mut [0]).unwrap(), 0);
    }
}
