#include "cli/writer.h"

#include <iconv.h>
#include <math.h>

#include "cli/memory.h"
#include "cli/source_observer.h"
#include "util/error.h"

constexpr size_t NPY_HEADER_SIZE = 128;
constexpr size_t UTF32_SIZE = 4;

/* ---- CSV and TSV ---- */

static void append_text_header(const writer *self, output_buffer *buffer)
{
    const purelin_report *report = purelin_model_report(self->model);
    size_t k = self->number_count;
    for (size_t i = 0; i < self->kept_count; i++)
        append_name(&self->format, buffer, "", purelin_table_kept_name(self->table, i));
    if (self->labels)
        append_name(&self->format, buffer, "predicted_",
                    purelin_model_schema(self->model)->targets[0].name);
    for (size_t i = 0; i < k; i++) /* a single output is positive for the second class */
        append_name(&self->format, buffer, self->labels ? "score_" : "predicted_",
                    self->labels ? report->classes[k == 1 ? report->class_count - 1 : i]
                                 : report->outputs[i]);
    end_text_row(&self->format, buffer, nullptr, 0, 0);
}

static bool append_label(const writer *self, output_buffer *buffer, const double *outputs)
{
    const output_buffer *label = &self->labels[purelin_class_of(self->model, outputs) + 1];
    buffer->counts.formula_cells += label->counts.formula_cells;
    return pl_vector_append(&buffer->bytes, label->bytes.data, label->bytes.size);
}

static bool append_text_row(const writer *self, output_buffer *buffer, size_t worker, size_t row,
                            const double *outputs)
{
    for (size_t i = 0; i < self->kept_count; i++)
        if (!append_cell(&self->format, buffer,
                         purelin_table_kept_cell(self->table, worker, row, i)))
            return false;
    return (!self->labels || append_label(self, buffer, outputs)) &&
           end_text_row(&self->format, buffer, outputs, self->number_count, 1);
}

/* ---- .npy ---- */

/* The size is fixed, so that the header can be rewritten with the final row count. */
static void write_npy_header(const writer *self)
{
    static const char magic[] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, NPY_HEADER_SIZE - 10, 0};
    bool is_vector = self->number_count <= 1 && !purelin_model_schema(self->model)->target_axis;
    const char *fields = format_string(
        "{'descr': '%s', 'fortran_order': False, 'shape': (%zu,%s), }", self->npy_type,
        self->written.rows, is_vector ? "" : format_string(" %zu", pl_max(self->number_count, 1)));
    fwrite(magic, 1, sizeof magic, self->file->atomic.stream);
    fprintf(self->file->atomic.stream, "%-*s\n", (int)(NPY_HEADER_SIZE - sizeof magic - 1), fields);
}

/* False unless every label is a number. */
static bool encode_numeric_labels(writer *self, const purelin_report *report)
{
    for (size_t i = 0; i <= report->class_count; i++) {
        const char *label = i ? report->classes[i - 1] : "NaN", *end = label + strlen(label);
        double *value = allocate(1, sizeof *value);
        if (pl_parse_number(label, end, '.', value) != end)
            return false;
        self->labels[i].bytes = (pl_vector){.data = value, .size = sizeof *value};
    }
    return true;
}

/* NumPy's strings are UTF-32, padded with zeros to one length. */
static purelin_status encode_utf32_labels(writer *self, const purelin_report *report,
                                          purelin_error *error)
{
    size_t max_length = 1;
    for (size_t i = 0; i < report->class_count; i++)
        max_length = pl_max(max_length, strlen(report->classes[i]));
    self->npy_type = format_string("<U%zu", max_length);
    iconv_t converter = iconv_open("UTF-32LE", "UTF-8");
    if ((intptr_t)converter == -1)
        return PL_FAIL(error, PURELIN_UNAVAILABLE, "iconv cannot convert the labels to UTF-32");
    for (size_t i = 0; i <= report->class_count; i++) {
        char *source = (char *)(i ? report->classes[i - 1] : "");
        size_t length = strlen(source), capacity = max_length * UTF32_SIZE;
        char *destination = allocate(capacity, 1);
        self->labels[i].bytes = (pl_vector){.data = destination, .size = capacity};
        iconv(converter, &source, &length, &destination, &capacity);
    }
    iconv_close(converter);
    return PURELIN_OK;
}

/* ---- The sink ---- */

static purelin_status format_chunk(void *context, size_t worker, const double *outputs, size_t rows,
                                   purelin_error *error)
{
    const writer *self = context;
    size_t k = purelin_model_report(self->model)->output_count;
    /* A local copy avoids false sharing between the workers' buffers. */
    output_buffer buffer = {self->chunks[worker].bytes, {.rows = rows}};
    bool allocated = true;
    for (size_t row = 0; row < rows; row++)
        buffer.counts.nan_rows += isnan(outputs[row * k]) != 0;
    if (self->npy_type && !self->labels)
        allocated = pl_vector_append(&buffer.bytes, outputs, rows * k * sizeof *outputs);
    else
        for (size_t row = 0; row < rows && allocated; row++, outputs += k)
            allocated = self->npy_type ? append_label(self, &buffer, outputs)
                                       : append_text_row(self, &buffer, worker, row, outputs);
    self->chunks[worker] = buffer;
    return allocated ? PURELIN_OK : PL_NO_MEMORY(error);
}

static purelin_status write_chunk(void *context, size_t worker, purelin_error *error)
{
    writer *self = context;
    output_buffer *chunk = &self->chunks[worker];
    self->written.rows += chunk->counts.rows;
    self->written.nan_rows += chunk->counts.nan_rows;
    self->written.formula_cells += chunk->counts.formula_cells;
    purelin_status status = output_write(self->file, chunk->bytes.data, chunk->bytes.size, error);
    chunk->bytes.size = 0;
    chunk->counts = (output_counts){};
    return status;
}

/* ---- Opening and closing ---- */

static purelin_status choose_format(writer *self, const char *path, bool verbatim,
                                    purelin_error *error)
{
    const char *suffix = get_suffix(path);
    self->npy_type = strcasecmp(suffix, ".npy") ? nullptr : "<f8";
    if (!self->npy_type && promises_other_format(suffix))
        return PL_BAD_ARGUMENT(error, "cannot write %s files: name the output .csv, .tsv or .npy",
                               suffix);
    self->format = choose_text_format(path, self->file->atomic.stream, verbatim);
    if (self->npy_type && self->kept_count)
        return PL_BAD_ARGUMENT(error, "--keep needs CSV: a .npy file holds the predictions alone");
    if (self->npy_type && !self->file->atomic.has_temporary)
        return PL_BAD_ARGUMENT(error, "%s must be a regular file, as a .npy header is written last",
                               path);
    return PURELIN_OK;
}

static purelin_status encode_labels(writer *self, const purelin_report *report,
                                    purelin_error *error)
{
    self->labels = allocate(report->class_count + 1, sizeof *self->labels);
    if (self->npy_type)
        return encode_numeric_labels(self, report) ? PURELIN_OK
                                                   : encode_utf32_labels(self, report, error);
    for (size_t i = 0; i <= report->class_count; i++)
        append_name(&self->format, &self->labels[i], "", i ? report->classes[i - 1] : "NaN");
    return PURELIN_OK;
}

purelin_status writer_open(writer *self, const cli_settings *settings, const purelin_table *table,
                           purelin_error *error)
{
    const purelin_report *report = purelin_model_report(settings->model);
    if (settings->scores && !report->class_count)
        return PL_BAD_ARGUMENT(error, "--scores is for classifiers, and %s is not one",
                               settings->model_path);
    *self = (writer){
        .callbacks = {self, format_chunk, write_chunk},
        .model = settings->model,
        .table = table,
        .kept_count = purelin_table_kept_count(table),
        .number_count = settings->scores || !report->class_count ? report->output_count : 0,
        .chunks = allocate(get_max_workers(&settings->fit), sizeof *self->chunks),
    };
    purelin_status status =
        output_open(&self->file, settings->output ? settings->output : "-", error);
    if (!status)
        status = choose_format(self, settings->output, settings->verbatim, error);
    /* An array has one dtype, so in .npy the scores replace the labels. */
    if (!status && report->class_count && !(self->npy_type && settings->scores))
        status = encode_labels(self, report, error);
    if (status)
        return status;
    if (self->npy_type)
        write_npy_header(self);
    else
        append_text_header(self, &self->chunks[0]);
    return write_chunk(self, 0, error);
}

purelin_status writer_close(writer *self, purelin_error *error)
{
    purelin_status status = self->npy_type ? output_rewind(self->file, error) : PURELIN_OK;
    if (!status && self->npy_type)
        write_npy_header(self);
    return status ? status : output_close(self->file, error);
}
