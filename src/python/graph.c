#include "python/graph.h"

#include "python/stream.h"
#include "python/torch.h"

/* A torch tensor, which the graph keeps, and where it was when it was recorded. */
typedef struct recorded_tensor {
    PyObject *tensor;
    kl_torch_place place;
    bool is_written;
} recorded_tensor;

typedef struct py_graph {
    PyObject ob_base;
    kl_graph *graph; /* NULL until it is entered */
    bool is_aborted; /* an exception cut its recording short */
    PyObject *kept;  /* a list of all whose memory the steps use */
    /* A list with one array of each library or stream. A replay chooses its stream as a launch on
     * these would. */
    PyObject *stream_arrays;
    PyObject *seen_streams; /* a set of the addresses of those libraries and streams */
    recorded_tensor *tensors;
    size_t tensor_count;
    bool must_hold, must_wait; /* as a launch on all the arrays would */
} py_graph;

/* This is the graph that this thread is recording. The variable holds a reference, so no other
 * thread can free that graph. */
static _Thread_local py_graph *recording;

/* Returns 1 the first time that the graph sees an address, 0 after that, or -1. */
static int is_new(py_graph *self, const void *address) {
    PyObject *key = PyLong_FromVoidPtr((void *)address);
    Py_ssize_t before = PySet_GET_SIZE(self->seen_streams);
    int status = key ? PySet_Add(self->seen_streams, key) : -1;
    Py_XDECREF(key);
    return status ? -1 : PySet_GET_SIZE(self->seen_streams) > before;
}

static int note_stream(py_graph *self, PyObject *object, const kl_py_argument *a) {
    if (!a->library && !a->has_stream && !a->deferred)
        return 0;
    int status = is_new(self, a->library ? a->library : a->has_stream ? a->stream : a->deferred);
    return status > 0 ? PyList_Append(self->stream_arrays, object) : status;
}

/* The search starts at the end, where the tensors of the latest call are. */
static recorded_tensor *find_tensor(const py_graph *self, const PyObject *tensor) {
    for (size_t i = self->tensor_count; i--;)
        if (self->tensors[i].tensor == tensor)
            return &self->tensors[i];
    return NULL;
}

static int add_tensor(py_graph *self, recorded_tensor recorded) {
    recorded_tensor *slot = find_tensor(self, recorded.tensor);
    if (slot)
        slot->is_written |= recorded.is_written;
    else if ((slot = KL_PUSH(self->tensors, self->tensor_count)))
        *slot = recorded;
    return slot || PyErr_NoMemory() ? 0 : -1;
}

/* Records where a torch tensor's memory is. tensor may be NULL. */
static int note_place(py_graph *self, PyObject *tensor) {
    recorded_tensor recorded = {.tensor = tensor};
    if (!tensor)
        return 0;
    return kl_py_torch_locate(tensor, &recorded.place) ? -1 : add_tensor(self, recorded);
}

void kl_py_graph_note_written(const kl_py_frame *frame, size_t index) {
    recorded_tensor *found =
        recording ? find_tensor(recording, kl_py_frame_tensor(frame, index)) : NULL;
    if (found)
        found->is_written = true;
}

/* Checks a recorded tensor before a replay. A timing may go unseen by autograd or a tracer. */
static int check_tensor(const recorded_tensor *recorded, bool is_timing) {
    int has_moved = kl_py_torch_has_moved(recorded->tensor, recorded->place);
    if (has_moved > 0)
        PyErr_Format(kl_py_argument_error,
                     "cannot %s the graph: one of its tensors has been resized or given other "
                     "storage\n  fix: record the graph again, or change the tensor with copy_",
                     is_timing ? "time" : "replay");
    const kl_foreign *why = NULL;
    if (has_moved || (!is_timing && kl_py_torch_find_watcher(recorded->tensor, &why)))
        return -1;
    if (why)
        PyErr_Format(kl_py_argument_error,
                     "cannot replay the graph: one of its tensors %s\n  received: %s\n  fix: %s",
                     why->problem, why->received, why->fix);
    return why ? -1 : 0;
}

static int bump_versions(const py_graph *self) {
    for (size_t i = 0; i < self->tensor_count; i++)
        if (self->tensors[i].is_written && kl_py_torch_note_write(self->tensors[i].tensor))
            return -1;
    return 0;
}

/* A view keeps a bytearray or an mmap from moving. NumPy refuses to resize what others refer to. */
static int keep_argument(py_graph *self, const kl_py_frame *frame, size_t index) {
    const kl_py_argument *a = &frame->converted[index];
    PyObject *object = frame->objects[index];
    if (a->arg->kind != KL_ARG_TENSOR && !a->capsule)
        return 0;
    self->must_hold |= !a->library && kl_py_frame_must_keep(frame, index, frame->stream);
    bool may_move = a->has_view && kl_py_route(Py_TYPE(a->view.obj))->kind != KL_ROUTE_NUMPY;
    PyObject *anchor = may_move ? PyMemoryView_FromObject(a->view.obj) : Py_XNewRef(a->capsule);
    bool failed = (may_move && !anchor) || (anchor && PyList_Append(self->kept, anchor)) ||
                  PyList_Append(self->kept, object) || note_stream(self, object, a) ||
                  note_place(self, kl_py_frame_tensor(frame, index));
    Py_XDECREF(anchor);
    return failed ? -1 : 0;
}

int kl_py_graph_keep(const kl_py_frame *frame, PyObject *callee) {
    if (!recording)
        return 0;
    recording->must_wait |= frame->must_wait;
    int status = PyList_Append(recording->kept, callee);
    for (size_t i = 0; status == 0 && i < frame->count; i++)
        status = keep_argument(recording, frame, i);
    return status;
}

/* Makes the recording graph keep a graph whose replay it has just recorded. The frame holds that
 * graph's stream_arrays. */
static int keep_inner(py_graph *inner, const kl_py_frame *frame) {
    recording->must_hold |= inner->must_hold;
    int status = kl_py_graph_keep(frame, (PyObject *)inner);
    for (size_t i = 0; status == 0 && i < inner->tensor_count; i++)
        status = add_tensor(recording, inner->tensors[i]);
    return status;
}

static PyObject *graph_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    if (!PyArg_ParseTupleAndKeywords(args, keywords, ":Graph", (char *[]){NULL}))
        return NULL;
    py_graph *self = (py_graph *)type->tp_alloc(type, 0);
    if (self && (!(self->kept = PyList_New(0)) || !(self->stream_arrays = PyList_New(0)) ||
                 !(self->seen_streams = PySet_New(NULL))))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void graph_free(PyObject *object) {
    py_graph *self = (py_graph *)object;
    KL_WITHOUT_GIL(kl_graph_free(self->graph));
    Py_XDECREF(self->kept);
    Py_XDECREF(self->stream_arrays);
    Py_XDECREF(self->seen_streams);
    kl_free(self->tensors);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *graph_enter(py_graph *self, PyObject *Py_UNUSED(args)) {
    if (self->graph)
        return PyErr_Format(kl_py_argument_error,
                            "this graph has been recorded\n  fix: make a new kl.Graph()");
    kl_error *err = kl_graph_begin(&self->graph);
    if (err)
        return kl_py_raise(err);
    recording = (py_graph *)Py_NewRef(self);
    return Py_NewRef(self);
}

static PyObject *graph_exit(py_graph *self, PyObject *args) {
    PyObject *type, *value, *traceback;
    if (!PyArg_ParseTuple(args, "OOO:__exit__", &type, &value, &traceback))
        return NULL;
    kl_error *err;
    KL_WITHOUT_GIL(err = kl_graph_end(self->graph));
    if (recording == self) {
        self->is_aborted = type != Py_None;
        Py_CLEAR(recording);
    }
    if (err && type == Py_None)
        return kl_py_raise(err);
    kl_error_free(err);
    Py_RETURN_NONE;
}

static kl_error *replay(kl_graph *graph, const kl_py_frame *frame) {
    kl_error *err = kl_graph_check(graph, frame->stream, "replay");
    size_t count = kl_graph_recording() ? 0 : frame->other_stream_count;
    if (err ||
        (err =
             kl_cuda_order_all(graph->device, frame->stream, frame->other_streams, count, false)) ||
        (err = kl_graph_replay(graph, frame->stream)))
        return err;
    return kl_cuda_order_all(graph->device, frame->stream, frame->other_streams, count, true);
}

/* The graph may be dropped while its replay runs, or while another library's graph contains it. */
static int hold(const py_graph *self, const kl_py_frame *frame) {
    kl_device *device = self->graph->device;
    if (!device || device->ordinal < 0)
        return 0;
    bool must_hold = self->must_hold || kl_cuda_is_capturing(device, frame->stream);
    for (size_t i = 0; !must_hold && i < frame->count; i++)
        must_hold = kl_py_frame_must_keep(frame, i, frame->stream);
    int status = must_hold ? kl_py_hold(device, frame->stream, self->kept) : 0;
    return status == 0 && frame->must_wait ? kl_py_frame_hold(frame, device) : status;
}

/* With opts it times the graph, and otherwise replays it. Returns 0 or -1. */
static int run(py_graph *self, kl_py_frame *frame, kl_benchmark_opts *opts, kl_timing *timing) {
    if (!self->graph || self->is_aborted || recording == self) {
        PyErr_Format(kl_py_argument_error,
                     "cannot %s the graph: %s\n  fix: record a whole `with kl.Graph() as graph:` "
                     "block first",
                     opts ? "time" : "replay",
                     !self->graph       ? "nothing has been recorded"
                     : self->is_aborted ? "an exception ended its recording"
                                        : "it is still recording");
        return -1;
    }
    kl_py_release_finished();
    for (size_t i = 0; i < self->tensor_count; i++)
        if (check_tensor(&self->tensors[i], opts != NULL))
            return -1;
    PyObject *stream_arrays = PyList_AsTuple(self->stream_arrays);
    if (!stream_arrays)
        return -1;
    frame->objects = &PyTuple_GET_ITEM(stream_arrays, 0);
    frame->count = (size_t)PyTuple_GET_SIZE(stream_arrays);
    int status = KL_PY_FRAME_RESERVE(*frame) ? kl_py_frame_convert(frame, NULL, false, true)
                 : PyErr_NoMemory()          ? 0
                                             : -1;
    frame->must_wait = self->must_wait;
    kl_error *err = NULL;
    if (opts)
        opts->stream = frame->stream;
    if (status == 0 && opts)
        KL_INTERRUPTIBLY(err = kl_graph_benchmark(self->graph, opts, timing));
    else if (status == 0)
        KL_WITHOUT_GIL(err = replay(self->graph, frame));
    if (status == 0 && !err && !opts && !recording)
        status = bump_versions(self);
    if (status == 0 && !err && !opts)
        status = recording ? keep_inner(self, frame) : hold(self, frame);
    kl_py_frame_release(frame);
    kl_scratch_free(frame->count, frame->args);
    Py_DECREF(stream_arrays);
    return err ? kl_py_check(err) : status;
}

static PyObject *graph_replay(py_graph *self, PyObject *args, PyObject *keywords) {
    PyObject *stream = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O:replay", (char *[]){"stream", NULL},
                                     &stream))
        return NULL;
    kl_py_frame frame = {.is_stream_given = stream != Py_None};
    if (frame.is_stream_given &&
        !kl_py_read_stream(stream, &frame.given_stream, &frame.given_library)) {
        PyErr_Clear();
        return PyErr_Format(
            kl_py_argument_error,
            "cannot replay the graph: the stream is wrong\n  expected: " KL_PY_STREAMS
            "\n  received: %.80R",
            stream);
    }
    return run(self, &frame, NULL, NULL) ? NULL : Py_NewRef(Py_None);
}

static PyObject *graph_time(py_graph *self, PyObject *args) {
    int is_cold;
    kl_benchmark_opts opts = {.size = sizeof opts};
    kl_timing timing = {.size = sizeof timing};
    if (!PyArg_ParseTuple(args, "pd", &is_cold, &opts.seconds))
        return NULL;
    opts.flags = is_cold ? KL_BENCHMARK_COLD : 0;
    if (run(self, &(kl_py_frame){0}, &opts, &timing))
        return NULL;
    return Py_BuildValue("dddK", timing.median, timing.min, timing.max, timing.runs);
}

static PyObject *graph_repr(PyObject *object) {
    const kl_graph *graph = ((py_graph *)object)->graph;
    if (!graph || !graph->is_ready || !graph->device)
        return PyUnicode_FromString("<kernlink.Graph with nothing to replay>");
    return PyUnicode_FromFormat("<kernlink.Graph of %zu step%s on %s>", graph->step_count,
                                graph->step_count == 1 ? "" : "s", graph->device->name);
}

static PyMethodDef methods[] = {
    {"replay", KL_METHOD(graph_replay), METH_VARARGS | METH_KEYWORDS,
     "replay($self, stream=None)\n--\n\nRun what was recorded, on the same arrays. The stream is "
     "chosen as for a launch on them."},
    {"__enter__", KL_METHOD(graph_enter), METH_NOARGS, NULL},
    {"__exit__", KL_METHOD(graph_exit), METH_VARARGS, NULL},
    {"_time", KL_METHOD(graph_time), METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

PyTypeObject kl_py_graph_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kernlink.Graph",
    .tp_doc = "Graph()\n--\n\nInside `with kl.Graph() as graph:`, this thread's launches are "
              "recorded and do not run.\ngraph.replay() runs them all, at the cost of about one.",
    .tp_basicsize = sizeof(py_graph),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = graph_new,
    .tp_dealloc = graph_free,
    .tp_repr = graph_repr,
    .tp_methods = methods,
};
