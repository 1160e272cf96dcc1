"""kernelpick.torch.convert."""

import copy
import gc
import inspect
import io
import os
import sys
import weakref
from pathlib import Path

import pytest
from support import run_python

import kernelpick as kp

pytestmark = [
    pytest.mark.torch,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]

SAMPLE = Path(__file__).parents[1] / "samples/torch_state_v1.safetensors"
ERRORS = {None: 1e-5, 8: 2e-2, 6: 5e-2, 5: 0.1, 4: 0.2, 2: 0.8}  # of the largest value, from rounding


@pytest.fixture
def convert(torch):
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    with torch.no_grad():
        yield kp.torch.convert
    torch.set_num_threads(threads)


@pytest.fixture
def net(torch, convert):
    nn = torch.nn
    return lambda: nn.Sequential(nn.Linear(70, 48), nn.GELU(), nn.Linear(48, 19, bias=False))


@pytest.fixture
def tied(torch):
    def build():
        model = torch.nn.Sequential(torch.nn.Embedding(50, 64), torch.nn.Linear(64, 50, bias=False))
        model[1].weight = model[0].weight
        return model

    return build


def error(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    return float((got.double() - want.double()).abs().max() / want.abs().max())


def is_ours(layer):
    return repr(layer).startswith("kernelpick.Linear")


@pytest.mark.parametrize("bits", ERRORS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_layers_take_and_give_the_models_type(torch, convert, net, bits, dtype):
    stock = net().to(getattr(torch, dtype))
    model = copy.deepcopy(stock)
    assert convert(model, bits=bits) is model
    assert [is_ours(each) for each in model] == [True, False, True]
    whole = torch.randn(2, 70, 70).to(getattr(torch, dtype))
    for x in (whole, whole.mT, whole[0, 0], whole[:, -1:], whole[:1, :1].expand(3, 2, 70)):
        assert error(model(x), stock(x)) < ERRORS[bits] + 2e-2 * (dtype != "float32")
    assert model(whole[:0]).shape == (0, 70, 19)
    with pytest.raises(ValueError, match=r"expected \(..., 70\)"):
        model(whole[..., 1:])
    with pytest.raises(TypeError, match=r"the input is torch\.float64"):
        model(whole.double())


def test_a_layer_holds_one_copy_and_shares_it(torch, convert):
    first, second = torch.nn.Linear(256, 256), torch.nn.Linear(256, 256)
    second.weight = first.weight
    floats = weakref.ref(first.weight)
    convert(torch.nn.Sequential(first, second, first))
    gc.collect()
    assert (floats(), first._weights is second._weights) == (None, True)
    assert first._weights.packed.nbytes < 1.05 * 256 * 256 * 4


@pytest.mark.parametrize("bits", [None, 8])
def test_a_tied_weight_follows_its_embedding(torch, convert, tied, bits):
    model, ids = tied(), torch.arange(5)
    for each in (convert(model, bits=bits), copy.deepcopy(model)):
        each[0].weight.mul_(-3)
        assert error(each(ids), each[0](ids) @ each[0].weight.T) < ERRORS[bits]
    model[1].weight = model[0].weight = torch.nn.Parameter(torch.randn(50, 64))
    assert error(model(ids), model[0](ids) @ model[0].weight.T) < ERRORS[bits]


@pytest.mark.parametrize("how", ["in inference mode", "by assignment"])
def test_a_tie_outlasts_loading(torch, convert, tied, how):
    with torch.inference_mode(how == "in inference mode"), torch.no_grad():
        model, state, ids = convert(tied()), tied().state_dict(), torch.arange(5)
        if how == "by assignment":
            model.load_state_dict(state, assign=True)
            model[0].weight.mul_(2)
        else:
            model.load_state_dict({"0.weight": state["0.weight"]}, strict=False)
        assert error(model(ids), model[0](ids) @ state["0.weight"].T) < 1e-5


def test_loading_runs_hooks_and_may_bring_its_type(torch, convert):
    layer, stock = convert(torch.nn.Linear(8, 8)), torch.nn.Linear(8, 8).bfloat16()
    layer.register_load_state_dict_pre_hook(lambda _, state, *more: state.update(weight=state.pop("old")))
    layer.load_state_dict({"old": stock.weight, "bias": stock.bias}, assign=True)
    x = torch.randn(3, 8).bfloat16()
    assert error(layer(x), stock(x)) < 1e-2


@pytest.mark.parametrize("bits", [None, 4])
def test_a_weight_can_be_lent_and_put_back(torch, convert, bits):
    layer, x = convert(torch.nn.Linear(64, 8, bias=False), bits=bits), torch.randn(3, 64)
    want, file = layer(x), io.BytesIO()
    assert not torch.func.functional_call(layer, {"weight": torch.zeros(8, 64)}, (x,)).any()
    gc.collect()
    assert torch.equal(layer(x), want)
    torch.save(layer.weight, file)
    for each in (copy.deepcopy(layer.weight), torch.load(io.BytesIO(file.getvalue())), layer.weight.T.T + 0):
        assert (type(each), torch.equal(each, layer.weight + 0)) == (torch.Tensor, True)


def test_a_second_call_takes_only_what_is_left(torch, convert, net):
    model = convert(convert(net(), bits=4, skip=["2"]), bits=8)
    assert ["bits=4" in repr(model[0]), "bits=8" in repr(convert(model, bits=8)[2])] == [True, True]
    with pytest.raises(ValueError, match="already converted"):
        convert(model)


@pytest.mark.filterwarnings("ignore")  # PyTorch's, that it loops over the batch
def test_vmap(torch, convert, net):
    model, x = convert(net()), torch.randn(3, 70)
    assert error(torch.vmap(model)(x), model(x)) < 1e-5


def test_what_is_left_alone(torch, convert):
    nn = torch.nn

    class Own(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    class Named(nn.Linear):
        pass

    class Helpful(nn.Linear):
        def norm(self):
            return self.weight.norm()

    layers = {
        "own": Own(8, 8),
        "helpful": Helpful(8, 8),
        "named": Named(8, 8),
        "wide": nn.Linear(8, 8).double(),
        "head": nn.Linear(8, 8),
    }
    layers |= {
        "normed": nn.utils.parametrizations.weight_norm(nn.Linear(8, 8)),
        "block": nn.Sequential(nn.Linear(8, 8)),
    }
    model = convert(nn.ModuleDict(layers), skip=["he*", "block"])
    assert [name for name, each in model.named_modules() if is_ours(each)] == ["named"]
    assert is_ours(convert(nn.Linear(8, 8)))


def test_mistakes_change_nothing(torch, convert, net):
    model = net()
    for keywords, cause in [
        ({"bits": 3}, "bits"),
        ({"bits": 4, "block_size": 24}, "block_size"),
        ({"skip": "lm_head"}, "matches no"),
    ]:
        with pytest.raises(ValueError, match=cause):
            convert(model, **keywords)
    model[2].to("meta")
    with pytest.raises(ValueError, match="2 is on the device 'meta'"):
        convert(model)
    assert not any(map(is_ours, model))


def test_hooks_stay_and_the_weight_can_be_read_but_not_changed(torch, convert):
    layer, seen = torch.nn.Linear(40, 8), []
    weight = layer.weight.clone()
    layer.register_forward_hook(lambda *_: seen.append(1))
    convert(layer)(torch.ones(40))
    assert (seen, layer.weight.dtype, layer.weight.shape) == ([1], torch.float32, (8, 40))
    assert torch.equal(layer.weight + 0, weight)
    assert (layer.weight.numpy() == weight.numpy()).all()
    for change in (
        lambda w: w.zero_(),
        lambda w: w.data.mul_(2),
        lambda w: w[0].zero_(),
        lambda w: w.data[:4].copy_(weight[4:]),
        lambda w: w.T.view(40, 2, 4).mul_(0),
        lambda w: w.chunk(2)[0].zero_(),
        lambda w: torch._foreach_zero_([w]),
        lambda w: w.__setitem__(0, 1),
        lambda w: setattr(w, "data", weight),
    ):
        with pytest.raises(RuntimeError, match="cannot be changed in place"):
            change(layer.weight)
    with pytest.raises(ValueError, match="read-only"):
        layer.weight.detach().numpy().fill(0)
    assert torch.equal(layer.weight.T[1:3].reshape(-1), weight.T[1:3].reshape(-1))
    rounded = convert(torch.nn.Linear(300, 8), bits=4)
    rounded.weight = (weight := torch.randn(8, 300))
    assert 0.01 < error(rounded.weight + 0, weight) < 0.1


def test_pytorchs_own_transformer(torch, convert):
    stock = torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval()
    model, x = convert(copy.deepcopy(stock)), torch.randn(2, 5, 32)
    with kp.trace() as calls:
        assert error(model(x), stock(x)) < 1e-5
    assert len(calls) == 2


@pytest.mark.parametrize("bits", [None, 8, 5])
def test_saving_and_copying_keep_everything(torch, convert, net, bits):
    from safetensors.torch import load, save

    model, x, files = convert(net(), bits=bits), torch.randn(3, 70), [io.BytesIO(), io.BytesIO()]
    assert {type(each) for each in model.state_dict().values()} == {torch.Tensor}
    torch.save(model.state_dict(), files[0]), torch.save(model, files[1])
    assert b"kernelpick" not in files[0].getvalue()
    copies = [copy.deepcopy(model), torch.load(io.BytesIO(files[1].getvalue()), weights_only=False)]
    for state in (torch.load(io.BytesIO(files[0].getvalue())), load(save(model.state_dict()))):
        copies.append(convert(net(), bits=bits))
        copies[-1].load_state_dict(state)
    want = model(x)
    model.load_state_dict(net().state_dict())
    assert not torch.equal(model(x), want)
    assert all(torch.equal(each(x), want) for each in copies)


def test_a_state_that_does_not_fit_is_refused(torch, convert, net):
    state = convert(net(), bits=4).state_dict()
    for model, changes, cause in [
        (net(), {}, "size mismatch"),
        (convert(net(), bits=8), {}, "convert the model as the saved one was"),
        (convert(net(), bits=4), {"0.format": torch.tensor([2, 4, 32, 70])}, "version 2"),
        (convert(net(), bits=4), {"0.scales": state["2.scales"]}, "0.weight: scales"),
        (convert(net(), bits=4), {"0.zero_points": None}, "lacks zero_points"),
        (convert(net(), bits=4), {"0.format": None}, "expected floats"),
        (convert(net(), bits=4), {"0.weight": None}, "Missing key"),
    ]:
        with pytest.raises(RuntimeError, match=cause):
            model.load_state_dict({key: each for key, each in (state | changes).items() if each is not None})


def test_version_1_still_loads(torch, convert):
    """Row i of the sample's weight is (j % 16 - i) / 4 at column j, which 4 bits hold exactly."""
    from safetensors.torch import load_file

    layer = convert(torch.nn.Linear(40, 3), bits=4, block_size=16)
    layer.load_state_dict(load_file(SAMPLE))
    weight = (torch.arange(40) % 16 - torch.arange(3)[:, None]) / 4
    assert torch.equal(layer.weight + 0, weight)
    assert error(layer(torch.ones(40)), weight.sum(1) + torch.tensor([1.0, 2.0, 3.0])) < 1e-6


@pytest.mark.parametrize(("backend", "bits"), [("aot_eager", None), ("inductor", 8)])
def test_compile_takes_the_whole_graph(torch, convert, net, backend, bits):
    model = convert(net(), bits=bits)
    peek = torch.compile(lambda: model[0].weight.T[1] + 1, fullgraph=True, backend=backend)
    assert torch.equal(peek(), model[0].weight[:, 1] + 1)
    compiled = torch.compile(lambda x: model(x.to(model[0].weight.dtype)), fullgraph=True, backend=backend)
    for rows in (3, 5, 9):
        x = torch.randn(rows, 70)
        assert error(compiled(x), model(x)) < ERRORS[bits]
    model.load_state_dict(net().state_dict())
    assert error(compiled(x), model(x)) < ERRORS[bits]
    with torch.enable_grad(), pytest.raises(RuntimeError, match="computes no gradient"):
        compiled(x.requires_grad_()).sum().backward()


def test_a_gradient_is_an_error_and_never_zero(torch, convert, net):
    model, x = convert(net()), torch.randn(3, 70)
    head = torch.nn.Linear(19, 1)
    with torch.enable_grad():
        for y in (model(x), model[2](torch.ones(48, requires_grad=True))):  # the bias asks for one too
            with pytest.raises(RuntimeError, match="computes no gradient"):
                y.sum().backward()
        with pytest.raises(RuntimeError):
            torch.func.grad(lambda x: model(x).sum())(x)
        with pytest.raises(RuntimeError, match="computes no gradient"):
            torch.func.jvp(model, (x,), (x,))
        head(model.requires_grad_(False)(x)).sum().backward()
    assert torch.allclose(head.weight.grad[0], model(x).sum(0), atol=1e-5)


def test_no_gradient_is_lost_on_a_side_path(torch, convert, tied):
    model, x = convert(tied()), torch.randn(64)
    with torch.enable_grad():
        for attempt in (
            lambda: (model[1](x).sum() + model[0].weight.sum()).backward(),
            model[1].weight.requires_grad_,
            lambda: torch.compile(torch.func.jacfwd(model[1]), backend="aot_eager")(x),
            lambda: torch.compile(torch.func.jacfwd(model[1]), backend="eager", fullgraph=True)(x),
        ):
            with pytest.raises(RuntimeError, match="computes no gradient"):
                attempt()


def test_a_trace_holds_the_call_and_not_its_result(torch, convert, net):
    from torch.fx.experimental.proxy_tensor import make_fx

    model, x = convert(net()), torch.randn(3, 70)
    for graph in (torch.jit.trace(model[2], torch.ones(3, 48)), make_fx(model[2])(torch.ones(3, 48))):
        assert torch.equal(graph(x[:, :48]), model[2](x[:, :48]))


@pytest.mark.parametrize("bits", [None, 8])
def test_another_type_is_followed_and_another_device_refused(torch, convert, net, bits):
    stock, x = net(), torch.randn(3, 70).bfloat16()
    model = convert(copy.deepcopy(stock), bits=bits).to("cpu").bfloat16()
    assert error(model(x), stock.bfloat16()(x)) < 3e-2
    with pytest.raises(RuntimeError, match="cannot move to 'meta'"):
        model.to("meta")
    with pytest.raises(TypeError, match=r"cannot be torch\.float64"):
        model.double()
    assert error(model(x), stock(x)) < 3e-2


@pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="it counts Linux's threads"
)
def test_pytorchs_threads_do_the_work(torch):
    code = """
        import os, pathlib, torch
        layer, x = kp.torch.convert(torch.nn.Linear(512, 2048)), torch.randn(256, 512)
        def times():
            tasks = pathlib.Path("/proc/self/task").iterdir()
            return {each.name: int((each / "schedstat").read_text().split()[0]) for each in tasks}
        results = []
        for threads in (1, 2):
            torch.set_num_threads(threads)
            before = times()
            with torch.no_grad():
                results += [layer(x) for _ in range(20)]
            spent = {task: each - before.get(task, 0) for task, each in times().items()}
            busy = [task for task, each in spent.items() if each > max(spent.values()) / 20]
            names = {open(f"/proc/self/task/{task}/comm").read() for task in busy}
            print(len(busy), names & {"kernelpick\\n"})
        assert all(torch.equal(each, results[0]) for each in results)
    """
    result = run_python(code, OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1", KERNELPICK_THREADS="1")
    assert result.stdout.splitlines() == ["1 set()", "2 set()"], result.stderr


def test_importing_kernelpick_does_not_import_torch(torch):
    assert (
        run_python(
            "import sys; from kernelpick import *; kp.matmul(a, a); assert 'torch' not in sys.modules"
        ).returncode
        == 0
    )


def test_the_public_interface(torch):
    formals = inspect.signature(kp.torch.convert).parameters.values()
    assert kp.torch.__all__ == ["convert"]
    assert [(each.name, each.default) for each in formals if each.kind is each.KEYWORD_ONLY] == [
        ("bits", None),
        ("block_size", 32),
        ("skip", ()),
    ]
