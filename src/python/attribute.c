#include "python/attribute.h"

static const PyGetSetDef *find_getter(PyTypeObject *type, PyObject *name) {
    PyObject *found = PyObject_GetAttr((PyObject *)type, name);
    PyErr_Clear();
    bool is_getter = found && Py_IS_TYPE(found, &PyGetSetDescr_Type) &&
                     PyType_IsSubtype(type, PyDescr_TYPE(found)) &&
                     type->tp_getattro == PyObject_GenericGetAttr;
    const PyGetSetDef *getter = is_getter ? ((PyGetSetDescrObject *)found)->d_getset : NULL;
    Py_XDECREF(found); /* the definition lasts as long as its type */
    return getter && getter->get ? getter : NULL;
}

PyObject *kl_py_get_slowly(PyObject *object, kl_attribute *attribute) {
    if (!attribute->name && !(attribute->name = PyUnicode_InternFromString(attribute->text)))
        return NULL;
    if (!Py_IS_TYPE(object, attribute->type)) {
        const PyGetSetDef *getter = find_getter(Py_TYPE(object), attribute->name);
        attribute->getter = getter;
        Py_XSETREF(attribute->type, (PyTypeObject *)Py_NewRef(Py_TYPE(object)));
    }
    return PyObject_GetAttr(object, attribute->name);
}

PyObject *kl_py_optional(PyObject *object, kl_attribute *attribute) {
    PyObject *value = kl_py_get(object, attribute);
    if (!value && PyErr_ExceptionMatches(PyExc_AttributeError))
        PyErr_Clear();
    return value;
}
