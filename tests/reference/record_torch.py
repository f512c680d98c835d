"""gpuhost record on PyTorch programs that know nothing of it. It tests the build of the Python that runs it."""

import collections
import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GPUHOST = str(ROOT / "build" / "gpuhost")
PROGRAMS = ROOT / "tests" / "reference" / "torch_programs"

MODEL = """
import torch
model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
x = torch.ones(2, 4)
"""
TRAINING = (
    MODEL
    + """
optimizer = torch.optim.SGD(model.parameters(), 0.1)
def step(model=model):
    model(x).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
)
UNDER_PROFILER = """
import json, runpy, sys, torch
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
    runpy.run_path(sys.argv[1], run_name="__main__")
print(json.dumps({row.key: row.count for row in profiler.key_averages()}))
"""


class Recording(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = {**os.environ, "TMPDIR": str(self.folder), "OMP_NUM_THREADS": "1"}
        self.environment.pop("GPUHOST_RUNS", None)

    def call(self, *words):
        done = subprocess.run(words, cwd=self.folder, env=self.environment, capture_output=True, text=True, timeout=600)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done

    def script(self, *parts):
        path = self.folder / "program.py"
        path.write_text("".join(map(textwrap.dedent, parts)))
        return path

    def command(self, options, *words):
        return [GPUHOST, "record", "-o", "run.sqlite", "--force", *options.split(), "--", sys.executable, *words]

    def record(self, *words, options=""):
        done = self.call(*self.command(options, *words))
        self.assertNotIn("[W", done.stderr)  # PyTorch's own warnings
        return done

    def rows(self, *options):
        return json.loads(self.call(GPUHOST, "report", "run.sqlite", "--format", "json", *options).stdout)["rows"]

    def column(self, query):
        printed = self.call(GPUHOST, "sql", "run.sqlite", query, "--format", "json").stdout
        return [next(iter(row.values())) for row in json.loads(printed)]

    def calls(self, name):
        return sum(row["calls"] for row in self.rows("--by", "op") if row["name"] == name)

    def steps(self):
        return sorted(row["step"] for row in self.rows("--by", "range") if row["step"] is not None)


class WholeProgram(Recording):
    def test_gpt2_has_the_operators_and_calls_of_key_averages(self):
        program = PROGRAMS / "gpt2.py"
        loss, table = self.call(sys.executable, "-c", UNDER_PROFILER, program).stdout.splitlines()
        expected = json.loads(table)
        self.assertEqual(self.record(program).stdout.strip(), loss)
        found = collections.Counter({row["name"]: row["calls"] for row in self.rows("--by", "op")})
        ranges = collections.Counter(self.column("SELECT name FROM ranges"))
        found.update({name: count for name, count in ranges.items() if name in expected})
        self.assertEqual(dict(found), expected)
        print(f"the same {len(expected)} names and {sum(expected.values())} calls", end=" ", file=sys.stderr)

        self.assertEqual((ranges["forward"], ranges["h.1 (GPT2Block)"]), (6, 6))
        self.assertEqual(self.steps(), list(range(6)))
        self.assertIn("[[2,32,64],[500,64],[]]", self.column("SELECT shapes FROM ops WHERE name = 'aten::linear'"))
        linked = """SELECT count(*) FROM ops AS b JOIN ops AS f ON f.id = b.forward_id
            WHERE b.name LIKE '%AddmmBackward0' AND f.name = 'aten::addmm'"""
        self.assertEqual(self.column(linked), [expected["AddmmBackward0"]])

    def test_steps_come_from_the_outermost_module_without_an_optimizer(self):
        program = self.script(MODEL, "with torch.no_grad():\n    for _ in range(5): model(x)")
        self.record(program)
        self.assertEqual(self.steps(), list(range(5)))
        self.record(program, options="--steps 1:2")
        self.assertEqual((self.steps(), self.calls("aten::tanh")), ([1, 2], 2))

    def test_a_checkpoint_adds_no_step(self):
        self.record(
            self.script(
                MODEL,
                """
                from torch.utils.checkpoint import checkpoint
                for is_reentrant in (True, False, False):
                    checkpoint(model, x.requires_grad_(), use_reentrant=is_reentrant).sum().backward()
                """,
            )
        )
        self.assertEqual((self.steps(), self.calls("aten::tanh")), ([0, 1, 2], 6))

    def test_child_processes_are_recorded(self):
        self.record(
            self.script(
                """
                import torch
                class Items(torch.utils.data.Dataset):
                    def __len__(self): return 4
                    def __getitem__(self, index): return torch.ones(3).sin()
                if __name__ == "__main__":
                    for how in ("fork", "spawn"):
                        list(torch.utils.data.DataLoader(Items(), num_workers=2, multiprocessing_context=how))
                """
            )
        )
        self.assertEqual(self.calls("aten::sin"), 8)
        self.assertEqual(self.column("SELECT count(DISTINCT process) FROM ops WHERE name = 'aten::sin'"), [4])

    def test_torchrun_gives_each_rank_its_steps(self):
        program = self.script(
            TRAINING,
            """
            torch.distributed.init_process_group("gloo")
            shared = torch.nn.parallel.DistributedDataParallel(model)
            for _ in range(4): step(shared)
            torch.distributed.barrier()
            del shared  # Or gloo's threads may abort the process as Python ends, with or without gpuhost.
            torch.distributed.destroy_process_group()
            """,
        )
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
        self.environment["GLOO_SOCKET_IFNAME"] = "lo"
        self.record(*launcher, program, options="--steps 1:2")
        self.assertEqual(self.column("SELECT count(*) FROM ops WHERE name = 'aten::tanh' GROUP BY process"), [2, 2])
        self.assertEqual(len(self.rows("--by", "rank")), 2)
        reduced = next(row for row in self.rows("--by", "collective") if row["name"] == "gloo:all_reduce")
        self.assertGreater(reduced["transfer_ns"], 0)

    def test_torch_compile_makes_the_same_graphs(self):
        program = self.script(
            TRAINING,
            """
            from torch._dynamo.utils import counters
            compiled = torch.compile(model, backend="aot_eager")
            loss = torch.compile(lambda: model(x).sum(), backend="aot_eager", fullgraph=True)
            for _ in range(5): step(compiled), loss()
            print(counters["stats"], counters["graph_break"])
            """,
        )
        expected = self.call(sys.executable, program).stdout
        for options, steps in (("", list(range(5))), ("--steps 2:3", [2, 3])):
            self.assertEqual(self.record(program, options=options).stdout, expected)
            self.assertEqual(self.steps(), steps)

    def test_the_programs_own_profiler_wins(self):
        done = self.record(
            self.script(
                TRAINING,
                """
                step()
                with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
                    step(), step()
                print({row.key: row.count for row in profiler.key_averages()}["aten::tanh"])
                step()
                """,
            )
        )
        self.assertEqual((done.stdout, self.calls("aten::tanh")), ("2\n", 2))
        self.assertIn("a profiler of its own, which wins", done.stderr)


class Window(Recording):
    def test_steps(self):
        self.record(self.script(TRAINING, "for _ in range(8): step()"), options="--steps 3:5")
        self.assertEqual((self.steps(), self.calls("aten::tanh"), self.calls("TanhBackward0")), ([3, 4, 5], 3, 3))

    def test_a_step_takes_in_every_optimizer(self):
        body = """
            other = torch.optim.Adam([torch.nn.Parameter(torch.ones(1))])
            for _ in range(8): step(), other.step()
            """
        self.record(self.script(TRAINING, body), options="--steps 4:5")
        adam = self.column("SELECT count(*) FROM ranges WHERE name = 'Optimizer.step#Adam.step'")
        self.assertEqual((self.steps(), self.calls("aten::tanh"), adam), ([4, 5], 2, [2]))

    def test_steps_that_never_come_get_advice(self):
        done = self.record(self.script(TRAINING, "for _ in range(4): step()"), options="--steps 10:12")
        self.assertIn("made only 4 steps, and they count from 0; try --steps 1:3", done.stderr)

    def test_a_range_may_outlast_the_window(self):
        body = """
            for _ in range(4):
                with torch.profiler.record_function("iteration"): step()
            step()
            print(torch.autograd._profiler_enabled())
            """
        self.assertEqual(self.record(self.script(TRAINING, body), options="--steps 1:2").stdout, "False\n")
        self.assertEqual(self.calls("aten::tanh"), 2)

    def serve(self, options):
        self.server = subprocess.Popen(
            self.command(options, PROGRAMS / "server.py"),
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(self.server.kill)
        self.assertEqual(self.server.stdout.readline(), "ready\n")

    def ask(self, line):
        print(line, file=self.server.stdin, flush=True)
        return self.server.stdout.readline().strip()

    def ask_until(self, expected):
        deadline = time.monotonic() + 120
        while self.ask("main") != expected:
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def stop(self):
        errors = self.server.communicate(timeout=60)[1]
        self.assertEqual(self.server.returncode, 0, errors)

    def test_a_command_opens_and_closes_it_on_every_thread(self):
        self.serve("--paused")
        for action, expected in (("close", "plain"), ("open", "profiled"), ("close", "plain"), ("open", "profiled")):
            self.call(GPUHOST, "window", action)
            self.assertEqual([self.ask("worker"), self.ask("main")], [expected] * 2)
        self.call(GPUHOST, "window", "close")
        self.assertEqual(self.calls("aten::tanh"), 4)  # while the server still runs
        self.stop()

    def test_signals_open_and_close_it(self):
        self.serve("--paused")
        self.server.send_signal(signal.SIGUSR1)
        self.ask_until("profiled")
        self.server.send_signal(signal.SIGUSR2)
        self.ask_until("plain")
        self.stop()
        self.assertGreater(self.calls("aten::tanh"), 0)

    def test_delay_and_duration(self):
        self.serve("--delay 20 --duration 1")
        self.assertEqual(self.ask("main"), "plain")
        self.ask_until("profiled")
        self.ask_until("plain")
        self.stop()
        self.assertGreater(self.calls("aten::tanh"), 0)


class OtherPrograms(Recording):
    def test_real_nccl_leaves_no_range_open(self):
        found = list(Path(sys.prefix).glob("lib/*/site-packages/nvidia/nccl/lib/libnccl.so.2"))
        if not found:
            self.skipTest("this build of PyTorch has no NCCL")
        calls = """
            import ctypes, sys
            nccl = ctypes.CDLL(sys.argv[1])
            for _ in range(3): nccl.ncclCommDestroy(None), nccl.ncclCommInitAll(None, -1, None)
            """
        self.record(self.script(calls), found[0])
        self.assertEqual(self.column("SELECT count(*) FROM ranges WHERE name = 'NCCL:ncclCommInitAll'"), [3])
        self.assertEqual(self.column("SELECT name FROM ranges WHERE end_ns IS NULL OR parent_id NOT NULL"), [])

    def test_one_without_torch_sees_no_difference(self):
        probe = "import sys, threading; print(sorted(sys.modules), sys.path, threading.enumerate()[1:])"
        self.assertEqual(self.record("-c", probe).stdout, self.call(sys.executable, "-c", probe).stdout)

    def test_the_users_sitecustomize_runs(self):
        (self.folder / "own").mkdir()
        (self.folder / "own" / "sitecustomize.py").write_text("print('mine'); is_mine = True")
        self.environment["PYTHONPATH"] = "own"
        done = self.record(self.script(MODEL, "model(x); import sitecustomize; print(sitecustomize.is_mine)"))
        self.assertEqual((done.stdout, self.calls("aten::tanh")), ("mine\nTrue\n", 1))


if __name__ == "__main__":
    unittest.main(verbosity=2)
