"""Read a small search result, as `predict` does before it needs a server."""

from types import SimpleNamespace

from ensembay.chemistry.rules import FixedModifications
from ensembay.proteomics.inputs.results import read_rows
from ensembay.proteomics.inputs.selection import Selection
from ensembay.proteomics.reading import TableReading

# Cells are separated by "|" here, and by tabs in the file.
PIN = """SpecId|Label|ScanNr|ExpMass|CalcMass|lnrSp|Charge2|Charge3|Peptide|Proteins
DefaultDirection|-|-|-|-|1|0|0
a_b_7_2_1|1|7|1007.502|1006.4986|0.5|1|0|K.LGGM[15.9949]EQVTR.A|P1|P2
a_b_7_2_2|1|7|1007.502|973.5061|0.7|1|0|K.LGGNEQVTR.A|P3
a_b_9_3_1|-1|9|973.5061|973.5061|0.1|0|1|K.TVQENGGLR.-|DECOY_P3
"""
PEPXML = """<?xml version="1.0"?>
<msms_pipeline_analysis xmlns="http://regis-web.systemsbiology.net/pepXML">
<msms_run_summary base_name="C:\\runs\\a.mzML"><search_summary>
<aminoacid_modification aminoacid="K" massdiff="229.1629" variable="N"/>
<terminal_modification terminus="n" massdiff="229.1629" variable="N" protein_terminus="N"/>
</search_summary>
<spectrum_query spectrum="a.7.7.2" start_scan="7" assumed_charge="2" retention_time_sec="90"
 precursor_neutral_mass="925.5132"><search_result>
<search_hit hit_rank="1" peptide="ACMK" protein="P1" calc_neutral_pep_mass="925.5131">
<modification_info><mod_aminoacid_mass position="3" mass="147.0354"/></modification_info>
<search_score name="xcorr" value="2.5"/><peptideprophet_result probability="0.98"/>
</search_hit></search_result></spectrum_query></msms_run_summary></msms_pipeline_analysis>
"""
MZID = """<?xml version="1.0"?>
<MzIdentML xmlns="http://psidev.info/psi/pi/mzIdentML/1.2"><SequenceCollection>
<DBSequence id="d" accession="P1"/>
<Peptide id="p"><PeptideSequence>ACMK</PeptideSequence>
<Modification location="3" monoisotopicMassDelta="15.994915"/></Peptide>
<PeptideEvidence id="e" dBSequence_ref="d" isDecoy="false"/></SequenceCollection>
<SearchModification fixedMod="true" residues="K"><cvParam accession="UNIMOD:737"/>
</SearchModification>
<SearchModification fixedMod="true" residues="." massDelta="229.162932">
<SpecificityRules><cvParam accession="MS:1001189"/></SpecificityRules></SearchModification>
<SpectraData id="s" location="file:///runs/a.mzML"/>
<SpectrumIdentificationResult spectraData_ref="s" spectrumID="7">
<SpectrumIdentificationItem rank="1" peptide_ref="p" chargeState="2"
 calculatedMassToCharge="463.7638" experimentalMassToCharge="463.7639">
<PeptideEvidenceRef peptideEvidence_ref="e"/><cvParam name="MS-GF:PEP" value="0.02"/>
</SpectrumIdentificationItem>
<cvParam name="scan start time" value="90" unitAccession="UO:0000010"/>
</SpectrumIdentificationResult></MzIdentML>
"""


def read(path, text=None, fixed=(), carbamidomethyl=True, **selection):
    if text is not None:
        path.write_text(text.replace("|", "\t").replace("¦", "|"))
    rules, skipped = FixedModifications(fixed, carbamidomethyl), []
    reading = TableReading(fixed=rules, approximate=True, selection=Selection(**selection))
    found = reading.collect(read_rows(path, fixed=rules), lambda _, why: skipped.append(why))
    batch = next(found.batches(10**6), None)
    return SimpleNamespace(
        precursors=list(map("{}/{}".format, batch.peptides, batch.charges)) if batch else [],
        batch=batch,
        skipped=skipped,
        told="\n".join([*reading.notes(), reading.selection.warning(), *reading.advice()]),
    )
