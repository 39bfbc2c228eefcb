"""Notebook cells that the tests of the magic, the widgets and the browser share."""

WEIGHTS = """%%labgraph
rng = np.random.default_rng(0)
x, y = T.tensor3(), T.matrix()
W = lg.shared(rng.normal(size=(8, 32)) * 0.1, dtype="float32")
U = lg.shared(np.eye(32) * 0.5)
"""

RECURRENCE = """
def step(x_t, h):
    return T.tanh(x_t @ W + h @ U)

hs, _ = lg.scan(step, sequences=x, outputs_info=T.zeros((x.shape[1], 32)))
"""

CONFLICT = WEIGHTS + RECURRENCE

MODEL = (
    CONFLICT.replace("* 0.5)", '* 0.5, dtype="float32")')
    + """loss = T.mean((hs[-1] - y) ** 2)
updates = [(p, p - 0.05 * g) for p, g in zip([W, U], lg.grad(loss, [W, U]))]
train = lg.function([x, y], loss, updates=updates)
xs, ys = rng.normal(size=(20, 4, 8)), rng.uniform(-0.5, 0.5, size=(4, 32))
"""
)

# A step that grows its state, and so overflows once `gain` has been trained past 1.
DIVERGING = """%%labgraph --quiet
x = T.matrix()
gain = lg.shared(np.float32(0.5))

def step(x_t, h):
    return gain * h + x_t

hs, _ = lg.scan(step, sequences=x, outputs_info=T.zeros_like(x[0]), name="memory")
loss = T.log(hs[-1]).mean()
train = lg.function([x], loss, updates={gain: gain + 0.05 + 0 * loss}, guard="skip")
xs = np.ones((200, 3))
"""
