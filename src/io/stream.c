#include "io/stream.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <zlib.h>

#include "util/error.h"

constexpr size_t BUFFER_SIZE = 1 << 16;

typedef struct {
    char bytes[BUFFER_SIZE];
    size_t start, end;
} byte_buffer;

struct pl_stream {
    pl_input_handle handle;
    const char *label;
    uint64_t offset;
    bool is_finished; /* the decompressor has reached the end */

    enum { PLAIN, GZIP, ARCHIVE } compression;
    char compressed[BUFFER_SIZE];
    z_stream gzip;
    bool is_in_member;
    struct archive *archive;
    purelin_status archive_status; /* of the last read_callback */
    purelin_error archive_error;

    const char *encoding;
    iconv_t converter;
    byte_buffer encoded, decoded;
    uint64_t converted;
};

static purelin_status read_raw(pl_stream *self, void *bytes, size_t size, size_t *read_size,
                               purelin_error *error)
{
    purelin_status status =
        pl_input_read(self->handle, self->offset, bytes, size, read_size, error);
    self->offset += *read_size;
    return status ? status : pl_input_check_unchanged(self->handle, error);
}

static purelin_status set_corruption_error(const pl_stream *self, const char *cause,
                                           purelin_error *error)
{
    return PL_BAD_DATA(error, "%s: the compressed data is damaged or cut off (%s)", self->label,
                       cause ? cause : "it ends too soon");
}

/* ---- gzip, through zlib, because libarchive does not verify its checksum ---- */

static purelin_status read_gzip(pl_stream *self, void *bytes, size_t size, size_t *read_size,
                                purelin_error *error)
{
    z_stream *gzip = &self->gzip;
    if (gzip->avail_in == 0) {
        size_t count = 0;
        purelin_status status = read_raw(self, self->compressed, BUFFER_SIZE, &count, error);
        self->is_finished = count == 0;
        if (status || (self->is_finished && self->is_in_member))
            return status ? status : set_corruption_error(self, nullptr, error);
        gzip->next_in = (Bytef *)self->compressed;
        gzip->avail_in = (uInt)count;
    }
    /* Members may follow one another, with zeros as padding. */
    for (; !self->is_in_member && gzip->avail_in && !*gzip->next_in; gzip->avail_in--)
        gzip->next_in++;
    if (gzip->avail_in == 0)
        return PURELIN_OK;
    gzip->next_out = bytes;
    gzip->avail_out = (uInt)pl_min(size, INT32_MAX);
    int result = inflate(gzip, Z_NO_FLUSH);
    *read_size = (size_t)(gzip->next_out - (Bytef *)bytes);
    self->is_in_member = result != Z_STREAM_END;
    if (result == Z_STREAM_END)
        result = inflateReset(gzip);
    if (result == Z_MEM_ERROR)
        return PL_NO_MEMORY(error);
    return result == Z_OK ? PURELIN_OK : set_corruption_error(self, gzip->msg, error);
}

/* ---- zstd, xz, bzip2 and zip, through libarchive ---- */

static la_ssize_t read_callback(struct archive *, void *context, const void **bytes)
{
    pl_stream *self = context;
    size_t read_size = 0;
    self->archive_status =
        read_raw(self, self->compressed, BUFFER_SIZE, &read_size, &self->archive_error);
    *bytes = self->compressed;
    return self->archive_status ? -1 : (la_ssize_t)read_size;
}

static purelin_status set_archive_error(const pl_stream *self, purelin_error *error)
{
    if (self->archive_status)
        return PL_FAIL(error, self->archive_status, "%s", self->archive_error.message);
    if (archive_errno(self->archive) == ENOMEM)
        return PL_NO_MEMORY(error);
    return set_corruption_error(self, archive_error_string(self->archive), error);
}

/* Moves to the next member that is neither a directory nor macOS metadata. */
static purelin_status find_next_member(pl_stream *self, bool *found, purelin_error *error)
{
    static const char *const workbook_parts[] = {"[content_types].xml", "_rels/.rels", "mimetype",
                                                 "docprops/app.xml", nullptr};
    for (*found = false; !*found;) {
        struct archive_entry *entry = nullptr;
        int result = archive_read_next_header(self->archive, &entry);
        if (result == ARCHIVE_EOF)
            break;
        if (result < ARCHIVE_WARN) /* a warning: the name is not representable in this locale */
            return set_archive_error(self, error);
        const char *path = archive_entry_pathname(entry);
        purelin_string_view name = pl_string_from(path ? path : "");
        if (pl_string_is_one_of(name, workbook_parts) || pl_string_starts_with(name, "xl/"))
            return PL_BAD_DATA(error, "%s is a spreadsheet; save its table as CSV", self->label);
        if (archive_entry_is_encrypted(entry))
            return PL_BAD_DATA(error, "%s is encrypted; unpack it first", self->label);
        *found = archive_entry_filetype(entry) != AE_IFDIR &&
                 !pl_string_starts_with(name, "__MACOSX/") && !strstr(name.text, ".DS_Store");
    }
    return PURELIN_OK;
}

static purelin_status open_archive(pl_stream *self, int (*support)(struct archive *),
                                   purelin_error *error)
{
    self->compression = ARCHIVE;
    self->archive = archive_read_new();
    if (!self->archive)
        return PL_NO_MEMORY(error);
    if (support(self->archive) != ARCHIVE_OK)
        return PL_FAIL(error, PURELIN_UNAVAILABLE, "%s: libarchive lacks this kind of compression",
                       self->label);
    bool is_zip = support == archive_read_support_format_zip_streamable;
    if ((!is_zip && archive_read_support_format_raw(self->archive) != ARCHIVE_OK) ||
        archive_read_open(self->archive, self, nullptr, read_callback, nullptr) != ARCHIVE_OK)
        return set_archive_error(self, error);
    bool found = false;
    purelin_status status = find_next_member(self, &found, error);
    self->is_finished = !found;
    return status;
}

static purelin_status read_archive(pl_stream *self, void *bytes, size_t size, size_t *read_size,
                                   purelin_error *error)
{
    la_ssize_t count = archive_read_data(self->archive, bytes, size);
    if (count < 0)
        return set_archive_error(self, error);
    *read_size = (size_t)count;
    self->is_finished = count == 0;
    if (count)
        return PURELIN_OK;
    /* libarchive silently stops at a later bzip2 stream whose header is corrupt. */
    if (archive_filter_code(self->archive, 0) == ARCHIVE_FILTER_BZIP2 &&
        (uint64_t)archive_filter_bytes(self->archive, -1) < self->offset)
        return set_corruption_error(self, "invalid bytes follow a bzip2 stream", error);
    bool has_next_member = false;
    purelin_status status = find_next_member(self, &has_next_member, error);
    if (!has_next_member)
        return status;
    return PL_BAD_DATA(error, "%s holds more than one file; unpack it, and name the files to read",
                       self->label);
}

/* ---- Decompression ---- */

static purelin_status detect_compression(pl_stream *self, purelin_error *error)
{
    char start[10];
    purelin_string_view magic = {start, 0};
    purelin_status status =
        pl_input_read(self->handle, 0, start, sizeof start, &magic.length, error);
    if (status)
        return status;
    if (pl_string_starts_with(magic, "\x1F\x8B")) {
        constexpr int gzip_window_bits = MAX_WBITS + 16;
        if (inflateInit2(&self->gzip, gzip_window_bits) != Z_OK)
            return PL_NO_MEMORY(error);
        self->compression = GZIP;
    }
    if (pl_string_starts_with(magic, "\x28\xB5\x2F\xFD") ||
        pl_string_starts_with(magic, "\x50\x2A\x4D\x18"))
        return open_archive(self, archive_read_support_filter_zstd, error);
    if (pl_string_starts_with(magic, "\3757zXZ"))
        return open_archive(self, archive_read_support_filter_xz, error);
    if (pl_string_starts_with(magic, "BZh") &&
        memmem(start, magic.length, "1AY&SY", strlen("1AY&SY")))
        return open_archive(self, archive_read_support_filter_bzip2, error);
    if (pl_string_starts_with(magic, "PK\3\4"))
        return open_archive(self, archive_read_support_format_zip_streamable, error);
    return PURELIN_OK;
}

static purelin_status read_decompressed(pl_stream *self, char *bytes, size_t size,
                                        size_t *read_size, purelin_error *error)
{
    if (self->compression == PLAIN)
        return read_raw(self, bytes, size, read_size, error);
    purelin_status status = PURELIN_OK;
    for (*read_size = 0; !status && !self->is_finished && *read_size < size;) {
        size_t count = 0;
        status = (self->compression == GZIP ? read_gzip : read_archive)(
            self, bytes + *read_size, size - *read_size, &count, error);
        *read_size += count;
    }
    return status;
}

/* ---- Decoding ---- */

/* Refills the decoded buffer, which stays empty only at the end. */
static purelin_status refill_decoded(pl_stream *self, purelin_error *error)
{
    char *in = self->encoded.bytes, *out = self->decoded.bytes;
    for (size_t capacity = BUFFER_SIZE; capacity == BUFFER_SIZE;) {
        size_t size = 0, kept = self->encoded.end - self->encoded.start;
        memmove(in, in + self->encoded.start, kept);
        purelin_status status =
            read_decompressed(self, in + kept, BUFFER_SIZE - kept, &size, error);
        if (status)
            return status;
        self->encoded.end = size += kept;
        /* A null input flushes a last letter that waits for a combining mark, as in CP1258. */
        iconv(self->converter, size ? &(char *){in} : nullptr, &size, &out, &capacity);
        self->converted += self->encoded.start = self->encoded.end - size;
        if (self->encoded.end == 0)
            break;
        if (self->encoded.start == 0)
            return PL_BAD_DATA(error, "%s is not %s at byte %llu; check `encoding`", self->label,
                               self->encoding, (unsigned long long)self->converted + 1);
    }
    self->decoded.start = 0;
    self->decoded.end = (size_t)(out - self->decoded.bytes);
    return PURELIN_OK;
}

purelin_status pl_stream_read(pl_stream *self, void *bytes, size_t size, size_t *read_size,
                              purelin_error *error)
{
    if (!self->encoding)
        return read_decompressed(self, bytes, size, read_size, error);
    byte_buffer *decoded = &self->decoded;
    for (*read_size = 0; *read_size < size;) {
        purelin_status status =
            decoded->start < decoded->end ? PURELIN_OK : refill_decoded(self, error);
        size_t count = pl_min(size - *read_size, decoded->end - decoded->start);
        if (status || count == 0)
            return status;
        memcpy((char *)bytes + *read_size, decoded->bytes + decoded->start, count);
        decoded->start += count;
        *read_size += count;
    }
    return PURELIN_OK;
}

purelin_status pl_stream_open(pl_input_file *input, const char *encoding, pl_stream **stream,
                              purelin_error *error)
{
    pl_stream *self = *stream = calloc(1, sizeof *self);
    if (!self)
        return PL_NO_MEMORY(error);
    self->label = input->label;
    purelin_status status = pl_input_open(&self->handle, input, error);
    if (status || (status = detect_compression(self, error)) || !encoding)
        return status;
    self->converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)self->converter == -1 && errno == ENOMEM)
        return PL_NO_MEMORY(error);
    if ((intptr_t)self->converter == -1)
        return PL_BAD_ARGUMENT(error, "`encoding`: '%s' is unknown; iconv -l lists them", encoding);
    self->encoding = encoding;
    return PURELIN_OK;
}

void pl_stream_close(pl_stream **stream)
{
    pl_stream *self = *stream;
    if (!self)
        return;
    pl_input_close(&self->handle);
    if (self->compression == GZIP)
        inflateEnd(&self->gzip);
    archive_read_free(self->archive);
    if (self->encoding)
        iconv_close(self->converter);
    free(self);
    *stream = nullptr;
}

purelin_status pl_stream_skip(pl_stream *self, uint64_t size, purelin_error *error)
{
    if (pl_stream_is_direct(self)) {
        self->offset += size;
        return PURELIN_OK;
    }
    char bytes[4096];
    purelin_status status = PURELIN_OK;
    for (size_t read_size = 1; !status && size && read_size; size -= read_size)
        status = pl_stream_read(self, bytes, pl_min(size, sizeof bytes), &read_size, error);
    return status;
}

bool pl_stream_is_direct(const pl_stream *self)
{
    return self->handle.input->is_seekable && self->compression == PLAIN && !self->encoding;
}

uint64_t pl_stream_get_offset(const pl_stream *self)
{
    return self->offset;
}
