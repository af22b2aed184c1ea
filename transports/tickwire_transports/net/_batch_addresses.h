/* Between address tuples and `Route`s, with a cache each way. Here every IP is 16 bytes, with IPv4
 * mapped.
 */
enum { CACHED_ADDRESSES = 16384 };

typedef struct { struct in6_addr ip; uint32_t scope; } Host;
typedef struct { Host remote, local; uint16_t port, has_local; } Route; /* no padding: a key */

static PyObject *tuples; /* a Route's bytes -> its address tuple */
static PyObject *routes; /* the other way */

static Host host_from_v4(struct in_addr ip) {
    Host host = {0};
    memset(&host.ip.s6_addr[10], 0xff, 2);
    memcpy(&host.ip.s6_addr[12], &ip, sizeof ip);
    return host;
}

static struct in_addr host_to_v4(const Host *host) {
    struct in_addr ip;
    memcpy(&ip, &host->ip.s6_addr[12], sizeof ip);
    return ip;
}

static Host host_from_v6(struct in6_addr ip, uint32_t scope) {
    Host host = {.scope = IN6_IS_ADDR_LINKLOCAL(&ip) || IN6_IS_ADDR_MULTICAST(&ip) ? scope : 0};
    host.ip = ip;
    return host;
}

static PyObject *format_host(const Host *host) {
    char text[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(&host->ip))
        inet_ntop(AF_INET, &host->ip.s6_addr[12], text, sizeof text);
    else
        inet_ntop(AF_INET6, &host->ip, text, sizeof text);
    return host->scope ? PyUnicode_FromFormat("%s%%%u", text, (unsigned)host->scope)
                       : PyUnicode_FromString(text);
}

static bool parse_host(PyObject *object, Host *host) {
    char text[INET6_ADDRSTRLEN + IF_NAMESIZE + 1];
    Py_ssize_t size;
    const char *given = PyUnicode_AsUTF8AndSize(object, &size);
    if (!given || (size_t)size >= sizeof text || strlen(given) != (size_t)size) return false;
    memcpy(text, given, (size_t)size + 1);

    struct in_addr v4;
    if (inet_pton(AF_INET, text, &v4) == 1) {
        *host = host_from_v4(v4);
        return true;
    }
    unsigned long long scope = 0;
    char *zone = strchr(text, '%');
    if (zone) {
        *zone++ = '\0';
        bool numeric = *zone && !zone[strspn(zone, "0123456789")];
        scope = numeric ? strtoull(zone, NULL, 10) : if_nametoindex(zone);
        if (scope > UINT32_MAX || (!numeric && !scope)) return false;
    }
    struct in6_addr v6;
    if (inet_pton(AF_INET6, text, &v6) != 1) return false;
    *host = host_from_v6(v6, (uint32_t)scope);
    return true;
}

/* A full cache is emptied. A flood of new addresses then costs each peer one miss per refill. */
static int cache_put(PyObject *cache, PyObject *key, PyObject *value) {
    if (PyDict_GET_SIZE(cache) >= CACHED_ADDRESSES) PyDict_Clear(cache);
    return PyDict_SetItem(cache, key, value);
}

static PyObject *tuple_for(const Route *route) {
    PyObject *key = PyBytes_FromStringAndSize((const char *)route, sizeof *route);
    if (!key) return NULL;
    PyObject *address = Py_XNewRef(PyDict_GetItem(tuples, key));
    if (!address) {
        PyObject *ip = format_host(&route->remote);
        address = route->has_local
                      ? Py_BuildValue("NiN", ip, route->port, format_host(&route->local))
                      : Py_BuildValue("Ni", ip, route->port);
        if (address && cache_put(tuples, key, address) < 0) Py_CLEAR(address);
    }
    Py_DECREF(key);
    return address;
}

/* Returns false for a bad address. Either way an exception may be left set. */
static bool route_for(PyObject *address, Route *route) {
    Py_ssize_t size = PyTuple_Check(address) ? PyTuple_GET_SIZE(address) : 0;
    if (size != 2 && size != 3) return false;
    PyObject *ip = PyTuple_GET_ITEM(address, 0), *port = PyTuple_GET_ITEM(address, 1);
    PyObject *local = size == 3 ? PyTuple_GET_ITEM(address, 2) : NULL;
    bool built_in = PyTuple_CheckExact(address) && PyUnicode_CheckExact(ip) &&
                    PyLong_CheckExact(port) && (!local || PyUnicode_CheckExact(local));
    PyObject *known = built_in ? PyDict_GetItem(routes, address) : NULL;
    if (known) {
        memcpy(route, PyBytes_AS_STRING(known), sizeof *route);
        return true;
    }
    long number = PyLong_Check(port) ? PyLong_AsLong(port) : -1;
    if (number < 0 || number > UINT16_MAX) return false;
    *route = (Route){.port = (uint16_t)number, .has_local = local != NULL};
    if (!parse_host(ip, &route->remote) || (local && !parse_host(local, &route->local)))
        return false;
    if (built_in && (known = PyBytes_FromStringAndSize((const char *)route, sizeof *route))) {
        cache_put(routes, address, known);
        Py_DECREF(known);
    }
    return true;
}
