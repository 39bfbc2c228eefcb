"""Six models that researchers write by hand. Each maker gives inputs, outputs and arguments."""

import numpy as np

import labgraph as lg
import labgraph.tensor as T


def weights(random, *shapes, dtype="float64"):
    return [lg.shared(0.3 * random.normal(size=shape), dtype=dtype) for shape in shapes]


def with_gradients(cost, *others):
    return [cost, *others, *lg.grad(cost, lg.parameters(cost))]


def kalman_filter(random):
    """NaN marks a missing measurement, whose row and column of the innovation become the identity's."""
    A, C, log_q, log_r = weights(random, (3, 3), (2, 3), 3, 2)
    ys = T.dmatrix()

    def step(y, mean, covariance):
        mean, covariance = A @ mean, A @ covariance @ A.T + T.diag(T.exp(log_q))
        seen = ~T.isnan(y)
        H, residual = C * seen[:, None], T.switch(seen, y - C @ mean, 0)
        S = H @ covariance @ H.T + T.diag(T.switch(seen, T.exp(log_r), 1))
        gain = T.linalg.solve(S, H @ covariance).T
        whitened = T.linalg.solve_triangular(T.linalg.cholesky(S), residual, lower=True)
        surprise = 0.5 * (whitened @ whitened + T.linalg.slogdet(S)[1])
        return mean + gain @ residual, covariance - gain @ S @ gain.T, surprise

    (means, _, surprises), _ = lg.scan(step, ys, [T.zeros(3), T.eye(3), None])
    data = random.normal(size=(7, 2))
    data[1, 0] = data[4] = np.nan
    return [ys], with_gradients(surprises.sum(), means), [data]


def hidden_markov_model(random):
    """The forward algorithm, and Viterbi's path by a second scan that follows the pointers back."""
    moves, emissions = (T.log(T.softmax(w)) for w in weights(random, (4, 4), (4, 6)))
    symbols = T.lmatrix()
    evidence = emissions.T[symbols]

    def step(seen, alpha, best):
        routes = best[:, :, None] + moves
        return T.logsumexp(alpha[:, :, None] + moves, 1) + seen, routes.max(1) + seen, routes.argmax(1)

    (alphas, bests, pointers), _ = lg.scan(step, evidence[1:], [evidence[0], evidence[0], None])
    rows = T.arange(symbols.shape[1])
    path, _ = lg.scan(lambda back, at: back[rows, at], pointers, bests[-1].argmax(1), reverse=True)
    cost = -T.log(T.exp(alphas[-1]).sum(1)).mean()
    return [symbols], with_gradients(cost, path), [random.integers(0, 6, (8, 3))]


def character_model(random):
    """A GRU, trained with dropout on padded text, that samples until every row has drawn the end mark."""
    E, W, U, V = weights(random, (9, 5), (5, 18), (6, 18), (6, 9), dtype="float32")
    text, temperature, rng = T.lmatrix(), T.fscalar(), T.RandomStreams(3)

    def cell(x, h):
        a, b = T.split(x @ W, 3, axis=1), T.split(h @ U, 3, axis=1)
        keep = T.sigmoid(a[0] + b[0])
        return keep * h + (1 - keep) * T.tanh(a[2] + T.sigmoid(a[1] + b[1]) * b[2])

    def read(token, h):
        return cell(E[token] * rng.bernoulli(p=0.8, size=(token.shape[0], 5)), h)

    def write(token, h, ended):
        h = cell(E[token], h)
        token = rng.categorical(logits=h @ V / temperature)
        ended = ended | (token == 0)
        return [T.switch(ended, 0, token), h, ended], lg.until(ended.all())

    hs, _ = lg.scan(read, text[:-1], T.zeros((text.shape[1], 6), "float32"))
    losses = T.nnet.categorical_crossentropy(T.softmax(hs @ V).reshape((-1, 9)), text[1:].flatten())
    (sample, _, _), _ = lg.scan(write, None, [text[-1], hs[-1], text[-1] < 0], n_steps=40)
    cost = (losses * (text[1:].flatten() != 0)).mean()
    return [text, temperature], with_gradients(cost, sample), [random.integers(0, 9, (6, 3)), 0.7]


def attention_decoder(random):
    """Additive attention over a masked memory, with the coverage so far as a state."""
    E, K, Q, v, W, V = weights(random, (7, 4), (5, 3), (6, 3), 3, (15, 6), (11, 7))
    memory, lengths, targets = T.dtensor3(), T.lvector(), T.lmatrix()
    keys, present = memory @ K, T.arange(memory.shape[0])[:, None] < lengths

    def step(token, h, coverage):
        scores = T.tanh(keys + h @ Q + coverage[..., None]) @ v
        attention = T.softmax(T.where(present, scores, -np.inf), axis=0)
        context = T.einsum("sb,sbd->bd", attention, memory)
        h = T.tanh(T.concatenate([E[token], context, h], axis=1) @ W)
        return h, coverage + attention, T.softmax(T.concatenate([h, context], axis=1) @ V)

    starts = [T.zeros((memory.shape[1], 6)), T.zeros(memory.shape[:2]), None]
    (_, coverages, probabilities), _ = lg.scan(step, targets[:-1], starts)
    cost = -T.log(T.take_along_axis(probabilities, targets[1:, :, None], 2)).mean()
    arguments = [random.normal(size=(4, 3, 5)), [4, 1, 3], random.integers(0, 7, (5, 3))]
    return [memory, lengths, targets], with_gradients(cost, coverages[-1]), arguments


def neural_ode(random):
    """Runge-Kutta steps in an inner loop between irregular times, with the field's penalty on its slope."""
    W, V = weights(random, (2, 5), (5, 2))
    start, times = T.dmatrix(), T.dvector()

    def field(z):
        return T.tanh(z @ W) @ V

    def runge_kutta(z, dt):
        a = field(z)
        b = field(z + dt / 2 * a)
        c = field(z + dt / 2 * b)
        return z + dt / 6 * (a + 2 * b + 2 * c + field(z + dt * c))

    def interval(before, after, z):
        return lg.scan(runge_kutta, None, z, (after - before) / 3, n_steps=3)[0][-1]

    zs, _ = lg.scan(interval, dict(input=times, taps=[-1, 0]), start)
    cost = (zs**2).mean() + (lg.grad(field(start).sum(), start) ** 2).mean()
    return [start, times], with_gradients(cost, zs), [random.normal(size=(3, 2)), [0, 0.3, 0.4, 1.1]]


def u_net(random):
    """One level down and up again, with a skip connection."""
    down, bottom, up, head = weights(random, (3, 1, 3, 3), (4, 3, 3, 3), (4, 3, 2, 2), (2, 6, 1, 1))
    images, labels = T.dtensor4(), T.ltensor3()
    skip = T.relu(T.conv2d(images, down, padding="same"))
    deep = T.relu(T.conv2d(T.max_pool2d(skip, 2), bottom, padding="same"))
    logits = T.conv2d(T.concatenate([skip, T.conv_transpose2d(deep, up, stride=2)], axis=1), head)
    cost = -T.take_along_axis(T.log_softmax(logits, axis=1), labels[:, None], 1).mean()
    arguments = [random.normal(size=(2, 1, 6, 4)), random.integers(0, 2, (2, 6, 4))]
    return [images, labels], with_gradients(cost, logits.argmax(1)), arguments


MODELS = [kalman_filter, hidden_markov_model, character_model, attention_decoder, neural_ode, u_net]
