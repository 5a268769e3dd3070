//! A connection's bytes, through a real socket and a core's ring, and the requests in its frames.
//!
//! The first byte says how much is sent at once. Zeroes complete the last frame.

use std::net::TcpListener;
use std::sync::{LazyLock, mpsc};

use bobbin::protocol::{RequestHeader, decode_request};
use bobbin::runtime::{self, Budget, FrameMemory, Frames, Listener, Pool, Socket};
use futures_lite::future::zip;
use kafka_protocol::messages::{self, ApiKey};
use kafka_protocol::protocol::{Encodable, Message};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

/// Larger than any buffer that stays with a connection.
const MAX_FRAME: usize = 300_000;

macro_rules! requests {
    ($($key:ident: $request:ident,)*) => {
        fn decode(header: &RequestHeader, body: &[u8]) {
            match header.api_key {
                $(ApiKey::$key => drop(decode_request::<messages::$request>(body, header.version)),)*
                _ => {}
            }
        }

        pub fn seeds() -> Vec<Vec<u8>> {
            let mut seeds = vec![$(seed::<messages::$request>(ApiKey::$key),)*];
            seeds.push([&seeds[0][..], &seeds[1][1..], &[0, 3, 0, 0]].concat());
            seeds
        }
    };
}

requests! {
    ApiVersions: ApiVersionsRequest,
    SaslHandshake: SaslHandshakeRequest,
    SaslAuthenticate: SaslAuthenticateRequest,
    Metadata: MetadataRequest,
    Fetch: FetchRequest,
    JoinGroup: JoinGroupRequest,
    OffsetCommit: OffsetCommitRequest,
    CreateTopics: CreateTopicsRequest,
}

fn seed<R: Default + Encodable + Message>(key: ApiKey) -> Vec<u8> {
    let (version, mut frame) = (R::VERSIONS.max, Vec::new());
    let header = messages::RequestHeader::default()
        .with_request_api_key(key as i16)
        .with_request_api_version(version)
        .with_client_id(Some("seed".into()));
    (header.encode(&mut frame, key.request_header_version(version))).unwrap();
    R::default().encode(&mut frame, version).unwrap();
    [&[3], &(frame.len() as u32).to_be_bytes()[..], &frame].concat()
}

type Job = (Vec<u8>, mpsc::Sender<()>);

static CORE: LazyLock<UnboundedSender<Job>> = LazyLock::new(|| {
    let (sender, mut jobs) = unbounded_channel::<Job>();
    let serve = move || async move {
        let port = TcpListener::bind("127.0.0.1:0").unwrap();
        let number = port.local_addr().unwrap().port();
        let listener = Listener::new(port).unwrap();
        let client = Socket::connect("127.0.0.1", number).await.unwrap();
        let (server, _) = listener.accept().await.unwrap();
        let memory = FrameMemory {
            pool: Pool::new(4 << 20),
            large_frames: Budget::new(1 << 20),
            read_buffers: Budget::new(128 << 10),
        };
        while let Some((input, done)) = jobs.recv().await {
            pass(&input, (&client, &server), &memory).await;
            done.send(()).unwrap();
        }
    };
    std::thread::spawn(|| runtime::run(rustix::thread::sched_getcpu(), serve()).unwrap());
    sender
});

pub fn run(input: &[u8]) {
    if !input.is_empty() {
        let (done, wait) = mpsc::channel();
        CORE.send((input.to_vec(), done)).unwrap();
        wait.recv().unwrap();
    }
}

async fn pass(input: &[u8], (client, server): (&Socket, &Socket), memory: &FrameMemory) {
    let (mut rest, mut stream) = (&input[1..], Vec::new());
    let (mut expected, mut ends_badly) = (Vec::new(), false);
    while let Some((field, after)) = rest.split_first_chunk().filter(|_| !ends_badly) {
        stream.extend(field);
        let (start, length) = (stream.len(), u32::from_be_bytes(*field) as usize);
        ends_badly = length > MAX_FRAME;
        if !ends_badly {
            let given;
            (given, rest) = after.split_at(length.min(after.len()));
            stream.extend(given);
            stream.resize(start + length, 0);
            expected.push(start..start + length);
        }
    }
    let send = async {
        for piece in stream.chunks(stream.len() / (usize::from(input[0] % 8) + 1) + 1) {
            client.send(piece.to_vec()).await.unwrap();
            runtime::next_turn().await;
        }
    };
    let receive = async {
        let mut frames = Frames::new(memory, MAX_FRAME);
        for place in expected {
            while frames.frame().unwrap().is_none() {
                frames.make_room().await.unwrap();
                assert!(frames.fill(server).await.unwrap());
            }
            let frame = frames.frame().unwrap().unwrap();
            assert!(frame == &stream[place]);
            if let Ok((header, body)) = RequestHeader::parse(frame) {
                decode(&header, body);
            }
            frames.advance(frame.len());
        }
        while ends_badly && let Ok(frame) = frames.frame() {
            assert!(frame.is_none());
            frames.make_room().await.unwrap();
            assert!(frames.fill(server).await.unwrap());
        }
    };
    zip(send, receive).await;
}
