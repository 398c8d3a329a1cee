"""One camera's process. The main thread reads the source, and a second thread runs the pipeline."""

import signal
import threading

from sightd.daemon.cameras.analysis import Analysis
from sightd.daemon.cameras.capture import Capture
from sightd.daemon.cameras.clips.recorder import Recorder
from sightd.daemon.cameras.frame_buffer import FrameBuffer
from sightd.daemon.cameras.messages import CameraJob, Ended, Progress
from sightd.daemon.ipc.channel import Channel, serve
from sightd.daemon.ipc.shared_memory import SharedMemory

# How long the last clip may take. After SIGTERM the supervisor allows less, and the clip then plays as it is.
_CLIP_SECONDS = 4.0


def run_camera(channel: Channel) -> None:
    job: CameraJob = channel.receive()
    memory = SharedMemory(job.memory)
    progress = Progress.in_slot(memory, job.progress_slot)
    buffer = FrameBuffer(progress)
    recorder = Recorder(job.settings, progress, channel.send)
    capture = Capture(job, progress, buffer, recorder)

    def analyse() -> None:
        try:
            with channel.reporting_errors():
                Analysis(job, channel, memory, progress, buffer, recorder).run(capture.reconfigure)
        except BaseException:
            # Such as SystemExit, when the supervisor has gone. Python would end this thread alone.
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
            raise

    # The source has the main thread, so that SIGTERM interrupts its read and closes the camera.
    thread = threading.Thread(target=analyse, name="pipeline", daemon=True)
    thread.start()
    try:
        capture.run()
    except Exception:
        _drain(buffer, thread)
        raise
    else:
        _drain(buffer, thread)
    finally:
        recorder.close(_CLIP_SECONDS)
    channel.send(Ended())


def _drain(buffer: FrameBuffer, thread: threading.Thread) -> None:
    """The last frame's result goes out before the state that follows it, and the channel is then this thread's."""
    buffer.close()
    thread.join()


if __name__ == "__main__":
    serve(run_camera)
